# Kim, Jain and Liu 2022, whose scale for millions of faces is 64.
_target_: rgbd_face.recognition.losses.AdaFace
scale: 30
margin: 0.4
concentration: 0.333
