# `given` where the data has roles, else `cross_session`.
defaults:
  - /common/protocol@_here_
  - _self_

_target_: rgbd_face.datasets.protocols.Auto
