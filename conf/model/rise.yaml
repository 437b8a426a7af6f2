# @package _global_
# Entropy, saliency and HOG, then a random forest (Goswami et al. 2013).
defaults:
  - /descriptor: rise
  - /classifier: forest

model:
  _target_: rgbd_face.recognition.recognizer.Recognizer
