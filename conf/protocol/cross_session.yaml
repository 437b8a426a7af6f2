# One session against the others.
defaults:
  - /common/protocol@_here_
  - _self_

_target_: rgbd_face.datasets.protocols.CrossSession
gallery_session: null  # null is each person's first
