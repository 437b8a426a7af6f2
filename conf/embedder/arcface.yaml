# Your own file, with the preprocessing of InsightFace's ArcFace models. Mind its licence.
# One that scales the pixels itself, as their older files do, is given them unscaled.
_target_: rgbd_face.recognition.embedder.load_embedder
path: arcface.onnx
size: 112
template: [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
channels: rgb
mean: 127.5
deviation: 127.5
