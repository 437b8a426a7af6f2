"""From `Faces` to features, and from features to a score per person."""
