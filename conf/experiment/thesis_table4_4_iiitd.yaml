# @package _global_
# Table 4.4 of the thesis, IIIT-D column.
defaults:
  - thesis_table4_4
  - override /data: iiitd
  - override /protocol: frame_split
  - override /depth: none
  - _self_

protocol:
  gallery_share: 0.4
