# Verification on listed pairs. It adds `accuracy`, the mean over their folds.
_target_: rgbd_face.datasets.pairs.Pairs
name: null
path: ???  # LFW's pairs.txt, or a CSV file of first,second,same,fold
