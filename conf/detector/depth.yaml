# Heads from depth geometry alone, whichever way they face. Needs no weights and no light.
_target_: rgbd_face.detection.depth.DepthDetector
min_score: 0.5
