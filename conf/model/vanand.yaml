# @package _global_
# Depth reconstructed from grey, then a neural classifier (thesis 3.2).
defaults:
  - /descriptor: reconstruction
  - /classifier: neural

model:
  _target_: rgbd_face.recognition.recognizer.VaNaND
