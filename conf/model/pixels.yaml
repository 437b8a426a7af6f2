# @package _global_
# Standardised pixels, then nearest neighbour.
defaults:
  - /descriptor: pixels
  - /classifier: nearest

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
