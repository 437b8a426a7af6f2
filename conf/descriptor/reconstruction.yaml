_target_: rgbd_face.recognition.mapping.CrossModalMapping
source: rgb  # as grey; infrared where the data has no colour
target: depth
size: ${crop.size}
hidden: 512
features: reconstruction
encoder_rate: 0.05  # the first layer's share of the learning rate
