# Follows the role column.
_target_: rgbd_face.datasets.protocols.Given
