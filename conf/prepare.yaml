defaults:
  - common/command
  - common/job
  - _self_

labels: null  # a CSV that names faces already: recording, frame, x1, y1, x2, y2, subject
crops_per_track: 30

hydra:
  help:
    header: |
      Turn recordings into face crops for train and enroll.
      Writes crops/, tracks.html, names.csv and manifest.csv. Look at tracks.html, type the names
      into names.csv, and run the same command again to get them into the manifest.

      Examples:
        rgbd-face prepare source=recordings out=faces
        rgbd-face prepare source=recordings out=faces detector=depth overwrite=true
        rgbd-face prepare source=sim out=faces labels=sim/truth/faces.csv
