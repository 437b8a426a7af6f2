_target_: rgbd_face.recognition.rise.Rise
modalities: [rgb, depth]  # infrared replaces colour where the data has none
entropy: true
saliency: true
window: 11  # pixels; the paper gives neither this nor the levels
levels: 32
cells: 3
bins: 9
