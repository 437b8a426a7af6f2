# @package _global_
# A control: the margin loss alone.
defaults: [/model/vanand_conv, _self_]

descriptor:
  depth_weight: 0
