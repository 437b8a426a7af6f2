# @package _global_
defaults:
  - /loss: arcface

descriptor:
  _target_: rgbd_face.recognition.convolutional_mapping.ConvolutionalMapping
  source: rgb  # infrared where the data has no colour
  width: 16
  features: 256
  depth_weight: 100  # of depth's squared error, beside 1 for the margin loss
  shuffle_targets: false

pretrain: {epochs: 4, learning_rate: 0.004, weight_decay: 0.05, batch_size: 64}
finetune: {epochs: 10, learning_rate: 0.004, weight_decay: 0.05, batch_size: 64}
augment: {light: 0.3, colour: 0.1}
