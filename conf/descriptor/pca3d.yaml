_target_: rgbd_face.recognition.pixels.Pca
modalities: [rgb, depth]  # any of rgb, depth and ir
side: 64  # larger crops are averaged down to this
components: 128
whitening: 0.0  # 1 gives every component the same variance
