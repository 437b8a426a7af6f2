# @package _global_
# Table 4.4 of the thesis, KaspAROV column: across sessions, and on its own frame split.
defaults:
  - kasparov
  - _self_

simulate_without_path: true
published:
  source: Chowdhury 2016, table 4.4, on the real data set
  metric: rank1
  protocol: frame_split
  percent:
    kasparov:
      {thesis/raw_depth: 11.80, thesis/raw_grey: 23.24, vanand_hidden: 60.00, vanand: 67.77,
       rise: 52.38, lbp: 1.63, thesis/lbp_depth: 1.61, thesis/lbp_rgbd: 1.96,
       gabor: 2.53, thesis/gabor_depth: 1.97, thesis/gabor_rgbd: 2.03}
    iiitd:
      {thesis/raw_depth: 26.81, thesis/raw_grey: 36.75, vanand_hidden: 98.08, vanand: 98.71,
       rise: 98.74, lbp: 9.53, thesis/lbp_depth: 6.64, thesis/lbp_rgbd: 8.22,
       gabor: 36.16, thesis/gabor_depth: 32.90, thesis/gabor_rgbd: 35.03}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: >-
        thesis/raw_depth,thesis/raw_grey,vanand_hidden,vanand,rise,lbp,thesis/lbp_depth,
        thesis/lbp_rgbd,gabor,thesis/gabor_depth,thesis/gabor_rgbd
