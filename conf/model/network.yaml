# @package _global_
# A backbone trained with a loss, then the matcher that predict uses.
defaults:
  - /descriptor: network
  - /classifier: matcher

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
