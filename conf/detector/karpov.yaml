# The thesis's Algorithm 1: faces in the enlarged upper part of depth-masked bodies.
_target_: rgbd_face.detection.karpov.KarPOV
body: ${body}  # choose with body=
min_score: 0.6
upper: 0.5  # the share of a body's height that is searched; the thesis's chapter 2 has 0.3
enlarge: 3.0
canvas: 640  # the most pixels along the enlarged part's longer side
behind: 0.5  # metres behind a body at which depth is cut
follow: 15  # frames for which bodies are tracked when none is detected
