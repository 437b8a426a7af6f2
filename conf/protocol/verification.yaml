# Claims of identity, by people that no descriptor has learnt from.
defaults: [auto, _self_]

name: verification
training_people: 0.5
