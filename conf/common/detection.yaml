# @package _global_
# What every command that finds faces shares.

defaults:
  - /detector: guided
  - /body: ssdlite  # for detector=karpov
  - _self_

tracking:
  _target_: rgbd_face.detection.tracking.Tracking
  patience: 1.0  # seconds for which a track outlives its last face
