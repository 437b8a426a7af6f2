# @package _global_
# What every command that reads `source=` shares. A key left null is taken from the recording, its
# camera.yaml or its calibration; a key set here overrides them.

defaults:
  - /depth: none  # how depth is cleaned
  - _self_

source: null  # a recording, a frame folder, a folder of either, or azure://0
modalities: null  # the streams to read, such as [rgb,depth]; all by default
files: {rgb: null, depth: null, ir: null}  # patterns such as 'left_*.png', if names leave it unclear
max_frames: null  # stop each recording after this many frames

# The keys of camera.yaml.
depth_scale: null  # units per metre: 1000 for millimetres
depth_encoding: null  # linear; or for a Kinect v1, disparity or shifted
depth_shift: null  # metres added to depth before it is registered
registered: null  # whether depth already lies on colour's pixels
mirrored: null  # whether the pictures are mirror images of what was calibrated
color: {fx: null, fy: null, cx: null, cy: null, distortion: null, width: null, height: null}
depth: {fx: null, fy: null, cx: null, cy: null, distortion: null, width: null, height: null}
rotation: null  # 3x3, from depth to colour
translation: null  # metres, from depth to colour
calibration: null  # an Azure Kinect's calibration.json, or an iai_kinect2 calibration folder
turn: null  # degrees clockwise that set the pictures upright: 0, 90, 180 or 270
fps: null  # of files that are numbered and not timed; 30 by default
pairing: null  # name, or order to pair the streams' first frames, second frames and so on
topics: {rgb: null, depth: null, ir: null}  # of a ROS bag

live:
  color_mode: 1080P  # 720P, 1080P, 1440P, 1536P, 2160P or 3072P
  depth_mode: NFOV_UNBINNED  # or NFOV_2X2BINNED, WFOV_2X2BINNED, WFOV_UNBINNED
  fps: null  # 5, 15 or 30; the fastest that the modes allow by default
  timeout: 5.0  # seconds to wait for a frame
