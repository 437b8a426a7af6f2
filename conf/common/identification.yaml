# @package _global_
# What every command that describes or names tracks shares.

defaults:
  - /embedder: null  # a pretrained network, where there is no gallery or bundle
  - _self_

gallery: null  # the file that enroll wrote, which holds its model
bundle: null  # the folder that train wrote; with no gallery, its own people are named
trusted: []  # modules whose classes a bundle or gallery may build, as in [lab]
