_target_: rgbd_face.datasets.manifest.Manifest
path: null
depth_scale: 1000  # units per metre
cropped: null  # whether pictures with no box are face crops; null looks. true runs no detector
