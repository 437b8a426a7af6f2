# @package _global_
# VaNaND with none of our additions: no standardising, centring, PCA or augmented copies.
defaults: [/model/vanand, _self_]

descriptor:
  _target_: rgbd_face.recognition.mapping.LiteralMapping
  encoder_rate: 1
classifier: {components: null, dropout: 0, smoothing: 0}
schedule: {most_copies: 0}
# Without copies an epoch can be one batch, so the phases are counted in batches.
pretrain: {steps: 500, learning_rate: 0.0003, weight_decay: 3}
finetune: {steps: 1500, learning_rate: 0.001, weight_decay: 0.3}
classify: {steps: 4000, learning_rate: 0.001, weight_decay: 0.1}
