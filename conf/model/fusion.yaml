# @package _global_
# A pretrained embedder, helped on poor pictures by an adapted copy and by depth.
defaults:
  - /descriptor: fusion
  - /classifier: matcher

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
