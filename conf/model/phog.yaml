# @package _global_
# A pyramid of gradient histograms (Bosch et al. 2007), then nearest neighbour.
defaults:
  - /descriptor: phog
  - /classifier: nearest_chi_square

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
