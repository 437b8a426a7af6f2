# @package _global_
# Trains all that model=fusion learns, at its default size, and tries it on a few simulated people.
# For real faces, add data=manifest data.path=FILE.csv and simulation.head_model and .photos.
defaults:
  - override /model: fusion

simulation:
  subjects: 40
  frames: 10
