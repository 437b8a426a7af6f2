# @package _global_
# A control: each face is trained towards another face's depth.
defaults: [/model/vanand, _self_]

descriptor:
  shuffle_targets: true
