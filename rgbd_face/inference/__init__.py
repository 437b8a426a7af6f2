"""From recordings to tracks with names: `prepare`, `enroll`, `forget` and `predict`."""
