# dlib's face ResNet (Davis King, CC0), converted to ONNX with its own scaling inside. No download.
_target_: rgbd_face.recognition.embedder.load_embedder
path: dlib_face_resnet.onnx
size: 150
template: [[46.1, 44.6], [101.0, 45.6], [72.9, 75.3], [46.4, 99.6], [95.9, 101.2]]
channels: rgb
mean: 0
deviation: 1
