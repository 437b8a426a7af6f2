defaults:
  - common/command
  - common/experiment
  - _self_
  - data@pretraining: eurecom  # with no pretraining.path, a simulated likeness
  - model: vanand
  - protocol@beside: null  # a second split, reported next to the first
  - trainer: default

processes: 1  # GPUs, or CPU processes, that share each phase's batches
published: null  # experiments put their paper's figures here
shuffle_labels: false  # a control, which should score at chance
simulate_without_path: false  # experiments set it, to run on a likeness of their data set

schedule:
  finetune_share: 0.1  # of the whole set, drawn from its training part
  finetune_least: 500
  pairs_per_person: 50  # in an epoch of pretrain, finetune or learn, with augmented copies

# VaNaND's phases. The thesis gives none of these values.
pretrain:
  _target_: rgbd_face.recognition.phase.Phase
  epochs: 4
  learning_rate: 0.003
  weight_decay: 0.01
  batch_size: 128
  steps: null  # batches in all, whatever the amount of data; the epochs share them
  skip: false
  checkpoint: null  # weights to start from; earlier phases are then left out
finetune:
  _target_: rgbd_face.recognition.phase.Phase
  epochs: 4
  learning_rate: 0.003
  weight_decay: 0.01
  batch_size: 128
  steps: null
  skip: false
  checkpoint: null
classify:
  _target_: rgbd_face.recognition.phase.Phase
  epochs: 20
  learning_rate: 0.003
  weight_decay: 0.01
  batch_size: 128
  steps: null
  skip: false
  checkpoint: null
# The phase of model=network.
learn:
  _target_: rgbd_face.recognition.phase.Phase
  epochs: 10
  learning_rate: 0.004
  weight_decay: 0.05
  batch_size: 64
  steps: null
  skip: false
  checkpoint: null

hydra:
  help:
    header: |
      Train a recogniser and evaluate it.
      Writes metrics.json, scores.npz, report.html and bundle/.

      Examples:
        rgbd-face train +experiment=kasparov
        rgbd-face train +experiment=kasparov data.path=KaspAROV pretraining.path=EURECOM
        rgbd-face train data=manifest data.path=faces.csv protocol=given model=rise
        rgbd-face train model=rise classifier=nearest classifier.metric=chi_square
        rgbd-face train model=network backbone.name=resnet18.a1_in1k loss=arcface
        rgbd-face train --multirun model=vanand,rise seed=0,1
