# @package _global_
# Colour, depth and infrared networks in one vector, matched with turned views of the gallery.
defaults:
  - /descriptor: fusion
  - /classifier: soft_nearest

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
