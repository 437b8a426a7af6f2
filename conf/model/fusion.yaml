# @package _global_
# Colour, depth and infrared networks in one vector, then nearest neighbour.
defaults:
  - /descriptor: fusion
  - /classifier: nearest

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer

schedule:
  images_per_person: 0  # the descriptor has already learnt what copies would teach
