_target_: rgbd_face.datasets.published.Iiitd
path: null
fold: 1
depth_scale: 1000  # units per metre, if the depth files are 16-bit
