# @package _global_
# Whether depth helps VaNaND: its variants, and controls that learn no true depth.
defaults:
  - override /data: kasparov

simulate_without_path: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: >-
        vanand,vanand_hidden,vanand_denoising,vanand_deep,vanand_grey,vanand_shuffled,
        thesis/raw_grey
      seed: range(3)
