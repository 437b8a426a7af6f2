# @package _global_
# A row of the thesis's table 4.4.
defaults: [/model/gabor, _self_]

descriptor:
  modalities: [rgb, depth]
