# @package _global_
# The Slurm launcher's machinery on this machine, to try a sweep out. It starts every job at once.
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  mode: MULTIRUN
