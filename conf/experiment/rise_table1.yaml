# @package _global_
# Table 1 of the RISE paper, IIIT-D column. data.path is the set's folder.
defaults:
  - override /data: iiitd
  - override /protocol: gallery_images

simulate_without_path: true
schedule:
  most_copies: 0  # the paper augments nothing
published:
  source: Goswami et al. 2013, table 1, on the real data set
  metric: rank5
  percent:
    iiitd: {sift: 50.1, hog: 75.1, phog: 81.6, fplbp: 85.0, sparse: 87.2, pca3d: 83.4, rise: 91.6}
    eurecom: {sift: 83.8, hog: 89.5, phog: 90.5, fplbp: 94.3, sparse: 84.8, pca3d: 94.1, rise: 98.1}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: sift,hog,phog,fplbp,sparse,pca3d,rise
      fold: range(5)
