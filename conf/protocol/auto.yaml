# `given` where the data has roles, else `cross_session`, or `photo_split` with no sessions.
defaults:
  - /common/protocol@_here_
  - _self_

_target_: rgbd_face.datasets.protocols.Auto
