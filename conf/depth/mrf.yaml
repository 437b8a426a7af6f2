# Markov random field guided by colour (Diebel and Thrun 2006). The values are our own.
_target_: rgbd_face.ops.depth_enhancement.MarkovRandomField
smoothness: 3.0  # a neighbour's pull, where a measurement's is 1
color_sigma: 15.0  # the colour difference, in levels, that starts to part neighbours
depth_sigma: 0.05  # the step in metres that does the same
fill: 6  # the widest hole that is filled, in pixels
iterations: 14
