# @package _global_
# VaNaND's three phases with a convolutional encoder, a depth decoder and a margin loss.
defaults:
  - /descriptor: convolutional
  - /classifier: neural

model:
  _target_: rgbd_face.recognition.recognizer.VaNaND
