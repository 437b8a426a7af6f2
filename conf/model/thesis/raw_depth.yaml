# @package _global_
# Depth pixels into VaNaND's classifier.
defaults:
  - /descriptor: pixels
  - /classifier: neural
  - _self_

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
descriptor:
  modalities: [depth]
