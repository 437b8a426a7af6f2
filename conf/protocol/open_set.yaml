# Half of the people are strangers.
defaults: [auto, _self_]

name: open_set
strangers: 0.5
