# @package _global_
defaults:
  - /backbone: timm
  - /loss: arcface

descriptor:
  _target_: rgbd_face.recognition.network.Network
  modalities: [rgb]  # any of rgb, depth and ir; each gets its own copy of the backbone
  features: 256

crop: {scale: 0.8}  # less hair, which changes from day to day
augment: {yaw: 10, pitch: 5, light: 0.3, colour: 0.1, blur: 2.5}
