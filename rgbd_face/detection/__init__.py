"""`Frames` to `Detections`, and faces to tracks."""
