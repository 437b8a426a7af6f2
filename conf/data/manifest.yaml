_target_: rgbd_face.datasets.manifest.Manifest
path: null
depth_scale: 1000  # units per metre
