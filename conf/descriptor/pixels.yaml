_target_: rgbd_face.recognition.pixels.Pixels
modalities: [rgb]  # any of rgb, depth and ir
side: 64  # larger crops are averaged down to this
