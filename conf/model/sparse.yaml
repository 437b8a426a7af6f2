# @package _global_
# Pixels as a sparse mix of the gallery (Wright et al. 2009).
defaults:
  - /descriptor: pixels
  - /classifier: sparse

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
