# The thesis's split for VaNaND. Frames of one recording fall on both sides.
defaults:
  - /common/protocol@_here_
  - _self_

_target_: rgbd_face.datasets.protocols.FrameSplit
gallery_share: 0.5  # the thesis has 0.4 for IIIT-D
images: null  # a number for each person, in place of the share
