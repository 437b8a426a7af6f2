# @package _global_
# SIFT on a fixed grid (Lowe 1999), then nearest neighbour.
defaults:
  - /descriptor: sift
  - /classifier: nearest

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
