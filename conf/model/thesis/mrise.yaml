# @package _global_
# mRISE as the thesis's chapter 2 has it: no saliency, and matched by a distance.
defaults:
  - /descriptor: mrise
  - /classifier: nearest
  - _self_

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
descriptor:
  saliency: false
