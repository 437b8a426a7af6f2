# Rendered faces; the `simulation` keys set their number.
design: kasparov  # kasparov, iiitd or eurecom
sensor: null  # kinect1, kinect2 or both; null is the design's own
