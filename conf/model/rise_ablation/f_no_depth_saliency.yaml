# @package _global_
# Case (f).
defaults: [/model/rise, _self_]

descriptor:
  modalities: [rgb]
  saliency: false
