# @package _global_
# RISE with two infrared entropy maps more.
defaults:
  - /descriptor: mrise
  - /classifier: forest

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
