# @package _global_
defaults:
  - /embedder: sface

descriptor:
  _target_: rgbd_face.training.fusion.fusion
  embedder: ${embedder}
  modalities: [rgb, depth, ir]  # each is used where a face has it
  depth_weight: 0.02  # of depth's cosine, beside 1 for colour's; seven times that in the dark

  # The embedder's copy, which is adapted to small and dark faces.
  faces: null  # a folder of photos, or one that prepare wrote; null is the training rows
  adapting: {steps: 1000, batch_size: 16, learning_rate: 0.001}

  # The shape network, which is trained once on simulated people.
  head_model: ${oc.select:simulation.head_model,null}
  photos: ${oc.select:simulation.photos,null}
  people: 3000
  seed: 0
  width: 32
  heads: {steps: 2000, batch_size: 64, learning_rate: 0.003}
