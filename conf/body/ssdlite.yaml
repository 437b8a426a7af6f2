# People for detector=karpov: torchvision's SSDLite.
_target_: rgbd_face.detection.bodies.SSDLiteBodies
min_score: 0.3
path: null  # a state dict of your own; null is torchvision's COCO weights
