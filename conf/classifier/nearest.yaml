_target_: rgbd_face.recognition.nearest.NearestNeighbour
metric: cosine  # cosine, euclidean or chi_square
