# @package _global_
# A pretrained face network on aligned colour, then nearest neighbour.
defaults:
  - /descriptor: embedding
  - /classifier: nearest

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer

schedule:
  images_per_person: 0  # the network's own result, with no augmented copies
