defaults:
  - common/command
  - common/source
  - _self_

# Every frame is counted. This many are decoded, and later ones at ever wider steps; null decodes all.
examine: 16

hydra:
  help:
    header: |
      Say what a recording holds and how well its depth is registered.
      Writes summary.json, the first frame as depth/000000.png (16-bit mm), and overlay pictures.

      Examples:
        rgbd-face inspect source=walk.mkv out=walk-check
        rgbd-face inspect source=frames/ depth_scale=5000 registered=true
        rgbd-face inspect source=kinect2/ calibration=calib/ mirrored=true depth=mrf
        rgbd-face inspect source=azure://0 max_frames=90
