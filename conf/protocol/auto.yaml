# `given` where the data has roles, else `cross_session`.
_target_: rgbd_face.datasets.protocols.Auto
