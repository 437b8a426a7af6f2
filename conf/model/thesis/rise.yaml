# @package _global_
# RISE as the thesis's chapter 2 has it: no saliency, and matched by a distance.
defaults:
  - /descriptor: rise
  - /classifier: nearest
  - _self_

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
descriptor:
  saliency: false
