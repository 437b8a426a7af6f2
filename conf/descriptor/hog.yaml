_target_: rgbd_face.recognition.gradients.Hog
modalities: [rgb]  # any of rgb, depth and ir
cells: 8  # along each side
block: 2  # cells
bins: 9
