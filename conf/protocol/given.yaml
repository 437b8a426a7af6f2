# Follows the role column.
defaults:
  - /common/protocol@_here_
  - _self_

_target_: rgbd_face.datasets.protocols.Given
