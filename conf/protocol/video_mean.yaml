# One video against the other by their mean pair of frames, on half of the people (thesis 2.4.2).
defaults: [cross_session, _self_]

name: video_mean
training_people: 0.5
fusion: mean
