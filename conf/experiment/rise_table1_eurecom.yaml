# @package _global_
# Table 1 of the RISE paper, EURECOM column.
defaults:
  - rise_table1
  - override /data: eurecom
  - _self_

protocol:
  images: 2
