# @package _global_
defaults:
  - /embedder: sface

descriptor:
  _target_: rgbd_face.recognition.embedder.Embedding
  embedder: ${embedder}
  modality: rgb  # or ir, which is also used where the data has no colour
