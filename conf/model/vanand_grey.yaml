# @package _global_
# A control: grey to grey, with no depth at all.
defaults: [/model/vanand, _self_]

descriptor:
  target: rgb
