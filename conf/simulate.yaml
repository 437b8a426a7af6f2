defaults: [common/command, _self_]

subjects: 4  # each walks in one recording of each of two sessions
frames: 90  # per recording; one lap of the room takes about 12 seconds
seed: 0
format: kinect2  # kinect2 (frame folders) or azure (.mkv)
resolution: 1080  # rows of colour: 1080, 540 or 270 for kinect2; 1080 or 720 for azure
fps: 15  # 5, 15 or 30
walkers: 2  # subjects per recording, 1 or 2
bystanders: 1  # strangers per recording, 0 to 4
dark_spells: true  # the light fails for 1.5 seconds in every 10
true_depth: true  # keep noise-free depth in truth/

simulation:
  head_model: null  # an .npz from scripts/convert_ict_facekit.py; null is the built-in head
  photos: null  # a folder of portraits with landmarks.npz; null paints the faces

hydra:
  help:
    header: |
      Write simulated recordings of people walking in a room, with ground truth.

      Examples:
        rgbd-face simulate out=sim subjects=4 frames=90 seed=0
        rgbd-face simulate out=sim-azure format=azure resolution=720
        rgbd-face simulate out=sim-alone walkers=1 bystanders=0 dark_spells=false
        rgbd-face simulate out=sim-real simulation.head_model=head.npz simulation.photos=portraits
