# Layered bilateral filter with sub-pixel refinement (Yang et al. 2007). The values are our own.
_target_: rgbd_face.ops.depth_enhancement.LayeredBilateral
size: 5  # neighbours on a side of the window
spacing: 2  # pixels between them; registered depth repeats itself over about this many
color_sigma: 15.0  # the colour difference, in levels, at which a neighbour starts to count less
truncation: 0.2  # a measurement this many metres from a layer has no say in it
layers: 5  # depths tried around each pixel's estimate
step: 0.005  # metres between layers
fill: 6  # the widest hole that is filled, in pixels
iterations: 1
