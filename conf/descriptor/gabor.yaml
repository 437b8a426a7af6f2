_target_: rgbd_face.recognition.gabor.Gabor
modalities: [rgb]  # any of rgb, depth and ir
wavelengths: [4, 5.7, 8, 11.3, 16]  # pixels
orientations: 8
cells: 8  # along each side
