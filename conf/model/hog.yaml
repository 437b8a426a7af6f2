# @package _global_
# Histograms of oriented gradients (Dalal and Triggs 2005), then nearest neighbour.
defaults:
  - /descriptor: hog
  - /classifier: nearest

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
