# @package _global_
# RISE with none of our additions: no augmented copies, and a forest as it is usually grown.
defaults: [/model/rise, _self_]

classifier: {split_features: sqrt}
schedule: {most_copies: 0}
