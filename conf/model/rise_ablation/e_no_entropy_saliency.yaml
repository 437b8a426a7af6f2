# @package _global_
# Case (e).
defaults: [/model/rise, _self_]

descriptor:
  entropy: false
  saliency: false
