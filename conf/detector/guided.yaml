# The face network on small regions: where depth shows a head, and where a face just was.
_target_: rgbd_face.detection.guided.GuidedDetector
min_score: 0.7
sweep: 1.0  # seconds between searches of the whole frame, for people out of depth's reach; or null
