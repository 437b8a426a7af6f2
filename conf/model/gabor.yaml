# @package _global_
# Gabor magnitudes, then nearest neighbour.
defaults:
  - /descriptor: gabor
  - /classifier: nearest

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
