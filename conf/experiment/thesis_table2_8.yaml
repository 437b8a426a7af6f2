# @package _global_
# Table 2.8 of the thesis: which sensor identifies a probe.
defaults:
  - override /data: kasparov
  - override /model: thesis/rise
  - override /protocol: single_gallery
  - override /depth: median

simulate_without_path: true
schedule:
  most_copies: 0  # the paper augments nothing

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.sensor: kinect1,kinect2
      fold: range(5)
