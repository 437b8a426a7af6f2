# @package _global_
defaults:
  - /embedder: sface

descriptor:
  _target_: rgbd_face.training.pretraining.fusion
  embedder: ${embedder}
  modalities: [rgb, depth, ir]  # each is used where a face has it
  weights: {embedder: 1.0, adapted: 0.5, appearance: 0.9, shape: 0.4, infrared: 0.5}
  full_trust: 0.7  # below this agreement of the two embedders, the original fades; 0 never
  views: 20  # imagined for each training person, to fit whitening; 0 learns nothing from them

  # Changing any of the rest trains again.
  head_model: ${simulation.head_model}
  photos: ${simulation.photos}
  people: 3000
  seed: 0
  width: 32
  heads: {steps: 2000, batch_size: 64, learning_rate: 0.003}
  adapting: {steps: 1000, batch_size: 16, learning_rate: 0.003}

augment:  # of these keys, fusion uses only the turns
  yaw: 60
  pitch: 40
