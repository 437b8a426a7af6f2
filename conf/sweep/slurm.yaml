# @package _global_
# A Slurm job each. It needs the extra [slurm]. Add hydra.launcher.partition=NAME.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  mode: MULTIRUN
  launcher:
    timeout_min: 120
    cpus_per_task: 4
    mem_gb: 32
    gpus_per_node: ${oc.select:processes,1}
