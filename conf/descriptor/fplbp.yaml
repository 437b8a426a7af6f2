_target_: rgbd_face.recognition.patterns.FourPatchLbp
modalities: [rgb]  # any of rgb, depth and ir
grid: [7, 5]  # rows and columns of cells
radii: [4, 5]  # pixels
patch: 3
step: 1  # places round the ring from an inner patch to its outer one
