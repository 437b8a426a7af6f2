# For photographs with no sessions: a random share of each person's against the rest.
defaults: [frame_split, _self_]

_target_: rgbd_face.datasets.protocols.PhotoSplit
