# @package _global_
# Table 2.5 of the thesis: colour alone.
defaults:
  - override /data: kasparov

simulate_without_path: true
schedule:
  most_copies: 0  # the paper augments nothing
published:
  source: Chowdhury 2016, table 2.5, on the real data set
  metric: rank10
  percent:
    kinect1:
      single_gallery: {lbp: 9.93, tplbp: 7.78, hog: 8.83}
      video_mean: {lbp: 41.19, tplbp: 39.02, hog: 26.73}
      video_best: {lbp: 62.45, tplbp: 59.88, hog: 40.77}
    kinect2:
      single_gallery: {lbp: 7.61, tplbp: 9.26, hog: 7.80}
      video_mean: {lbp: 43.46, tplbp: 42.98, hog: 30.29}
      video_best: {lbp: 69.44, tplbp: 66.95, hog: 44.71}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.sensor: kinect1,kinect2
      model: lbp,tplbp,hog
      protocol: single_gallery,video_mean,video_best
      fold: range(5)
