# The thesis gives none of these values. The `classify` keys train it.
_target_: rgbd_face.recognition.neural.NeuralClassifier
components: 128
whitening: 0.5
hidden: 512
dropout: 0.1
smoothing: 0.1
