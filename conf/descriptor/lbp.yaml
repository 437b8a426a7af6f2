_target_: rgbd_face.recognition.patterns.Lbp
modalities: [rgb]  # any of rgb, depth and ir
grid: [8, 8]  # rows and columns of cells
radius: 2  # pixels
