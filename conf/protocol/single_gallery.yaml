# One random frame against the rest, on half of the people (thesis 2.4.1).
defaults: [frame_split, _self_]

name: single_gallery
images: 1
training_people: 0.5
