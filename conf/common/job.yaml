# @package _global_
# What the commands that work through a folder of recordings share.

defaults:
  - source
  - detection
  - identification
  - _self_

batch_size: null  # frames at a time; null suits the device. The results do not depend on it
shard: null  # i/n does every n-th recording; shards may share one out=
workers: null  # the most processes that share the recordings; null fills the cores or GPUs
