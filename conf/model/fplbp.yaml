# @package _global_
# Four-patch LBP (Wolf et al. 2008), then nearest neighbour.
defaults:
  - /descriptor: fplbp
  - /classifier: nearest_chi_square

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
