# One video against the other by their best pair of frames, on half of the people (thesis 2.4.2).
defaults: [cross_session, _self_]

name: video_best
training_people: 0.5
fusion: best
