# People for detector=karpov: facebook/detr-resnet-50. Needs the extra `detr`.
_target_: rgbd_face.detection.bodies.DetrBodies
min_score: 0.7
size: 640  # pixels along the longer side of the frame that it is given
