# Every pair is tried on validation images.
_target_: rgbd_face.recognition.forest.RandomForest
trees: [300, 600]
bag_fractions: [0.5, 1.0]
split_features: 2
