"""Face detection and recognition in Kinect RGB-D video."""
