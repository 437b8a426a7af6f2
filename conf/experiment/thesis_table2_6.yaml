# @package _global_
# Table 2.6 of the thesis: colour and depth.
defaults:
  - /capture: kinect2
  - override /data: kasparov

simulate_without_path: true
schedule:
  most_copies: 0  # the paper augments nothing
descriptor:
  modalities: [rgb, depth]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      capture: kinect1,kinect2,kinect2_mrf,kinect2_bilateral
      model: lbp,tplbp,hog,thesis/rise
      protocol: single_gallery,video_mean,video_best
      fold: range(5)
