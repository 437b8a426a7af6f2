# Deng et al. 2019, whose values for millions of faces are 64 and 0.5.
_target_: rgbd_face.recognition.losses.ArcFace
scale: 30
margin: 0.4  # radians
