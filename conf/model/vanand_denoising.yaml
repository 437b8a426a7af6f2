# @package _global_
# VaNaND trained with some of its input blanked.
defaults: [/model/vanand, _self_]

descriptor:
  noise: 0.25
