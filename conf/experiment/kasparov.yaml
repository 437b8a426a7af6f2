# @package _global_
# VaNaND on KaspAROV's Kinect v2 faces (thesis 4.2). With no data.path the faces are simulated.
defaults:
  - override /data: kasparov
  - override /model: vanand
  - override /protocol: cross_session
  - override /protocol@beside: frame_split
  - override /depth: mrf

simulate_without_path: true
