# @package _global_
# What every command that reads `data=` shares.

defaults:
  - /data: simulated
  - /depth: none
  - _self_

simulation:
  _target_: rgbd_face.simulation.dataset.SimulatedFaces
  subjects: null  # null is as many as the imitated set has
  frames: null  # per person and session
  seed: 0  # picks the people
  head_model: null
  photos: null

crop:
  _target_: rgbd_face.ops.cropping.Cropper
  size: 64
  scale: 1.0  # as a multiple of the face box
  align: false  # by the five landmarks, where there are any
