# @package _global_
# What `train` and `evaluate` share.

defaults:
  - faces
  - /protocol: auto
  - _self_

seed: 0
fold: ${seed}  # seeds the split; sweep over it for repeated folds
method: null  # this run's row in tables; null is the model and the keys that changed it
objective: rank1  # what an optimising sweep gets, from the validation part
breakdown: []  # label columns to report separately, as in [half,pose]

part:
  _target_: rgbd_face.datasets.validation.Part
  name: test  # or validation, the probes on which settings may be chosen
  column: null  # with `value`, marks the validation probes
  value: null
  share: 0.3  # of the gallery, where nothing else can validate

augment:  # each is the most, either way
  _target_: rgbd_face.ops.augmentation.Augmenter
  yaw: 55
  pitch: 25
  roll: 8
  shift: 0.07
  zoom: 0.07
  light: 0.1
  mirror: true
  colour: 0
  blur: 1

schedule:
  _target_: rgbd_face.training.schedule.Schedule
  validation_share: 0.1
  images_per_person: null  # in the gallery, with augmented copies; null suits the classifier
  most_copies: 30000  # 0 makes none, as in the papers
  most_enrolled: 50000  # a larger gallery is thinned evenly, which bounds memory

wandb:
  _target_: rgbd_face.cli.wandb_logger.PrivateWandbLogger
  mode: offline  # offline, online or disabled
  project: rgbd_face
  entity: null
  name: ${hydra:runtime.choices.model}-seed${seed}
  group: null  # null groups a sweep's runs
  tags: []
