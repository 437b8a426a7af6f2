_target_: rgbd_face.datasets.published.Kasparov
path: null
sensor: kinect2  # kinect1, kinect2 or both
depth_scale: 1000  # units per metre
