defaults:
  - common/command
  - _self_
  - data: simulated
  - data@pretraining: eurecom  # with no pretraining.path, a simulated likeness
  - model: vanand
  - protocol: auto
  - protocol@beside: null  # a second split, reported next to the first
  - depth: none

seed: 0
fold: ${seed}  # seeds the split; sweep over it for repeated folds
processes: 1  # GPUs, or CPU processes, that share each phase's batches
method: null  # this run's row in tables; null is the model and the keys that changed it
objective: rank1  # what an optimising sweep gets, from the validation part
published: null  # experiments put their paper's figures here
breakdown: []  # label columns to report separately, as in [half,pose]
shuffle_labels: false  # a control, which should score at chance
simulate_without_path: false  # experiments set it, to run on a likeness of their data set

part:
  _target_: rgbd_face.datasets.validation.Part
  name: test  # or validation, the probes on which settings may be chosen
  column: null  # with `value`, marks the validation probes
  value: null
  share: 0.3  # of the gallery, where nothing else can validate

simulation:
  _target_: rgbd_face.simulation.dataset.SimulatedFaces
  subjects: null  # null is as many as the imitated set has
  frames: null  # per person and session
  seed: 0  # picks the people
  head_model: null
  photos: null

crop:
  _target_: rgbd_face.ops.cropping.Cropper
  size: 64
  scale: 1.0  # as a multiple of the face box
  align: false  # by the five landmarks, where there are any

augment:  # each is the most, either way
  _target_: rgbd_face.ops.augmentation.Augmenter
  yaw: 55
  pitch: 25
  roll: 8
  shift: 0.07
  zoom: 0.07
  light: 0.1
  mirror: true

schedule:
  _target_: rgbd_face.training.schedule.Schedule
  finetune_share: 0.1  # of the whole set, drawn from its training part
  finetune_least: 500
  validation_share: 0.1
  pairs_per_person: 50  # in pretrain and finetune, reached with augmented copies
  images_per_person: null  # the same in the gallery; null is what suits the classifier
  most_copies: 30000  # 0 makes none, as in the papers

# The papers give none of these values.
pretrain:
  _target_: rgbd_face.recognition.phase.Phase
  epochs: 4
  learning_rate: 0.003
  weight_decay: 0.01
  batch_size: 128
  skip: false
  checkpoint: null  # weights to start from; earlier phases are then left out
finetune:
  _target_: rgbd_face.recognition.phase.Phase
  epochs: 4
  learning_rate: 0.003
  weight_decay: 0.01
  batch_size: 128
  skip: false
  checkpoint: null
classify:
  _target_: rgbd_face.recognition.phase.Phase
  epochs: 20
  learning_rate: 0.003
  weight_decay: 0.01
  batch_size: 128
  skip: false
  checkpoint: null

wandb:
  _target_: rgbd_face.cli.wandb_logger.WandbTracker
  mode: offline  # offline, online or disabled
  project: rgbd_face
  entity: null
  name: ${hydra:runtime.choices.model}-seed${seed}
  group: null  # null groups a sweep's runs
  tags: []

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
        rgbd-face train --multirun model=vanand,rise seed=0,1
