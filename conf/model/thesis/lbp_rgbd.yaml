# @package _global_
# A row of the thesis's table 4.4.
defaults: [/model/lbp, _self_]

descriptor:
  modalities: [rgb, depth]
