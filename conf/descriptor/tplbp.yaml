_target_: rgbd_face.recognition.patterns.ThreePatchLbp
modalities: [rgb]  # any of rgb, depth and ir
grid: [4, 4]  # rows and columns of cells
radius: 2  # pixels
patch: 3
step: 5  # places round the ring between the two patches of a bit
