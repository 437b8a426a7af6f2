# Kim, Jain and Liu 2022, whose values for millions of faces are 64 and 0.4.
_target_: rgbd_face.recognition.losses.AdaFace
scale: 30
margin: 0.3
concentration: 0.333
