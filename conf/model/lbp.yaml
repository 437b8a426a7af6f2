# @package _global_
# Local binary patterns (Ahonen et al. 2004), then nearest neighbour.
defaults:
  - /descriptor: lbp
  - /classifier: nearest_chi_square

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
