# @package _global_
# Case (c).
defaults: [/model/rise, _self_]

descriptor:
  saliency: false
