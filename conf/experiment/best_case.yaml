# @package _global_
# The papers' methods as printed, with our additions, and with a convolutional network.
defaults:
  - override /data: kasparov

simulate_without_path: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: >-
        rise_literal,rise,vanand_literal,vanand,
        vanand_conv_no_depth,vanand_conv_shuffled,vanand_conv
      seed: range(3)
