# The face network on every pixel of every frame. Needs no depth.
_target_: rgbd_face.detection.face.FaceDetector
min_score: 0.6
