# Rendered faces; the `simulation` keys set their number.
design: kasparov  # kasparov, iiitd or eurecom
sensor: null  # kinect1 or kinect2; null is the design's own
