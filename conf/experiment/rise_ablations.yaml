# @package _global_
# RISE and its six ablations (section 3.2 of its paper).
defaults:
  - override /data: iiitd
  - override /protocol: gallery_images

simulate_without_path: true
schedule:
  most_copies: 0  # the paper augments nothing

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: >-
        rise,rise_ablation/a_no_entropy,rise_ablation/b_no_depth,rise_ablation/c_no_saliency,
        rise_ablation/d_no_entropy_depth,rise_ablation/e_no_entropy_saliency,
        rise_ablation/f_no_depth_saliency
      fold: range(5)
