# @package _global_
# Trains all that model=fusion learns, at its default size, and tries it on a few simulated people.
# Later runs with the same embedder and simulation keys find the weights in the cache.
defaults:
  - override /model: fusion

simulation:
  subjects: 40
  frames: 10
