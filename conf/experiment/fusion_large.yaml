# @package _global_
# The same for a GPU. These sizes are untried.
defaults:
  - fusion
  - _self_

descriptor:
  people: 20000
  width: 64
  heads: {steps: 20000, batch_size: 256}
  adapting: {steps: 10000, batch_size: 128}
