# @package _global_
# RISE and the descriptors that both papers compare with, each at its defaults.
defaults:
  - override /data: kasparov

simulate_without_path: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: pixels,lbp,tplbp,fplbp,hog,phog,gabor,sift,pca3d,sparse,rise
      seed: range(3)
