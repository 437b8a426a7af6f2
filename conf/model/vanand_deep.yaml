# @package _global_
# VaNaND with a deeper stack.
defaults: [/model/vanand, _self_]

descriptor:
  layers: 3
