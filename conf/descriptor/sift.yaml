_target_: rgbd_face.recognition.gradients.Sift
modalities: [rgb]  # any of rgb, depth and ir
patch: 16  # pixels
grid: 5  # patches along each side
