# @package _global_
# A pretrained face network, chosen with embedder=.
defaults:
  - /embedder: sface

backbone: ${embedder}
