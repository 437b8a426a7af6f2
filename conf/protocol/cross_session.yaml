_target_: rgbd_face.datasets.protocols.CrossSession
gallery_session: null  # null is each person's first
