# Depth as the sensor gave it.
_target_: rgbd_face.ops.depth_cleanup.KeepDepth
