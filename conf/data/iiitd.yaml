_target_: rgbd_face.datasets.published.Iiitd
path: null
fold: 1
depth_scale: 1000  # units per metre, if the depth files are 16-bit
cropped: null  # whether pictures with no box are face crops; null looks. true runs no detector
