# @package _global_
# Case (d).
defaults: [/model/rise, _self_]

descriptor:
  entropy: false
  modalities: [rgb]
