# @package _global_
# Principal components of grey and depth together, then nearest neighbour.
defaults:
  - /descriptor: pca3d
  - /classifier: nearest

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
