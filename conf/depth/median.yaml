# A median that skips holes, then a closing written into holes only.
_target_: rgbd_face.ops.depth_cleanup.MedianCleanup
size: 5  # the median's window in pixels; 1 only fills holes
fill: 6  # the widest hole that is filled, in pixels
speck: 1  # islands of measurement thinner than this many pixels are dropped first
