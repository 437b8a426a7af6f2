# The face network on small regions: where depth shows a head, and where a face just was.
_target_: rgbd_face.detection.guided.GuidedDetector
min_score: 0.7
sweep: auto  # seconds between full-frame scans, or null; auto is 1 at 1080p and 0.15 at 640x480
