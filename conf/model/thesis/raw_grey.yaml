# @package _global_
# Grey pixels into VaNaND's classifier: what its mapping has to beat.
defaults:
  - /descriptor: pixels
  - /classifier: neural
  - _self_

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
