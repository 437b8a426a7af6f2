# @package _global_
# A pretrained face network on aligned colour, then the matcher that predict uses.
defaults:
  - /descriptor: embedding
  - /classifier: matcher

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer

schedule:
  images_per_person: 0  # the network's own result, with no augmented copies
