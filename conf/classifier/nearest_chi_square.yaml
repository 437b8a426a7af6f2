# For histograms. An option of its own, so that `classifier=` can replace it whole.
defaults: [nearest, _self_]

metric: chi_square
