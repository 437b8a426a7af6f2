# @package _global_
# A pyramid of gradient histograms (Bai et al. 2009), then nearest neighbour.
defaults:
  - /descriptor: phog
  - /classifier: nearest_chi_square

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
