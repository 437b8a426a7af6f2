_target_: rgbd_face.recognition.mapping.CrossModalMapping
source: rgb  # as grey; infrared where the data has no colour
target: depth
size: ${crop.size}
hidden: 512
layers: 1
features: reconstruction
encoder_rate: 0.1  # the hidden layers' share of the learning rate
noise: 0  # share of the pixels blanked in training
shuffle_targets: false
