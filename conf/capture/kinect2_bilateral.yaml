# @package _global_
# A sensor and its depth treatment. With no enhancer, the thesis uses a 5x5 median.
defaults:
  - override /depth: bilateral

data:
  sensor: kinect2
