# @package _global_
# Case (b).
defaults: [/model/rise, _self_]

descriptor:
  modalities: [rgb]
