# RISE's split: a few random images of each person against the rest.
defaults: [frame_split, _self_]

name: gallery_images
images: 4
