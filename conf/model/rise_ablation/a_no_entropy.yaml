# @package _global_
# Case (a) of the RISE paper's section 3.2.
defaults: [/model/rise, _self_]

descriptor:
  entropy: false
