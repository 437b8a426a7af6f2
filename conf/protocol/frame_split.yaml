# The papers' split. Frames of one recording fall on both sides.
_target_: rgbd_face.datasets.protocols.FrameSplit
gallery_share: 0.5
