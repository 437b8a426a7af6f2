# @package _global_
# What enroll and gallery share. model= and embedder= count only when they are typed: a gallery
# keeps its own model.

defaults:
  - source
  - detection
  - _self_

gallery: ???  # the SQLite file
bundle: null  # the folder that train wrote, in place of model= or embedder=
trusted: []  # modules whose classes a bundle or gallery may build, as in [lab]
false_alarm: null  # the share of strangers' tracks that may get a name; the gallery's, at first 0.05
batch_size: null
