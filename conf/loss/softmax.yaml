# Normalised softmax, with no margin.
_target_: rgbd_face.recognition.losses.Softmax
scale: 16
