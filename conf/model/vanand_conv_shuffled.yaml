# @package _global_
# A control: each face is decoded towards another face's depth.
defaults: [/model/vanand_conv, _self_]

descriptor:
  shuffle_targets: true
