# @package _global_
# VaNaND the other way round. Its probes need depth and no colour.
defaults: [/model/vanand, _self_]

descriptor:
  source: depth
  target: rgb
