_target_: rgbd_face.recognition.soft_nearest.SoftNearest
softness: 0.1  # in cosine: near 0 is the best gallery image, and large is their mean
