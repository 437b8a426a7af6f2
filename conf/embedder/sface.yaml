# SFace (Zhong et al. 2021), as OpenCV publishes it. Apache-2.0.
_target_: rgbd_face.recognition.embedder.load_embedder
path: face_recognition_sface_2021dec.onnx
url: https://huggingface.co/opencv/face_recognition_sface/resolve/main/face_recognition_sface_2021dec.onnx
sha256: 0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79
size: 112
template: [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
channels: rgb
mean: 0
deviation: 1
threshold: 0.363  # the cosine that OpenCV gives for "the same person"
