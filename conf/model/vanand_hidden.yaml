# @package _global_
# VaNaND, classifying its hidden layer.
defaults:
  - /descriptor: hidden
  - /classifier: neural

model:
  _target_: rgbd_face.recognition.recognizer.VaNaND
