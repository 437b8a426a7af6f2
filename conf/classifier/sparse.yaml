_target_: rgbd_face.recognition.sparse.SparseRepresentation
components: 128  # dimensions in which the mix is found
penalty: 0.05  # higher mixes fewer gallery images
iterations: 50
