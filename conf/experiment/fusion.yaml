# @package _global_
# Tries model=fusion on a few simulated people. Later runs find its shape network in the cache.
defaults:
  - override /model: fusion

simulation:
  subjects: 40
  frames: 10
