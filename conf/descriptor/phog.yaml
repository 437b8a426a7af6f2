_target_: rgbd_face.recognition.gradients.PyramidHog
modalities: [rgb]  # any of rgb, depth and ir
levels: 4
bins: 8
