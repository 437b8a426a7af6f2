# @package _global_
# A search on the validation part. It needs the extra [optuna].
# Give ranges as keys, as in 'classify.learning_rate=tag(log,interval(1e-4,1e-2))'.
defaults:
  - override /hydra/sweeper: optuna

part:
  name: validation

hydra:
  mode: MULTIRUN
  sweeper:
    direction: maximize  # minimize for objective=eer
    n_trials: 20
    n_jobs: 1
    max_failure_rate: 1.0  # a failed trial does not end the search
    sampler:
      seed: 0
