# @package _global_
# Three-patch LBP (Wolf et al. 2008), then nearest neighbour.
defaults:
  - /descriptor: tplbp
  - /classifier: nearest_chi_square

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
