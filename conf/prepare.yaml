defaults:
  - common/command
  - common/job
  - _self_

labels: null  # a CSV that names faces already: recording, frame, x1, y1, x2, y2, subject
crops_per_track: 30

hydra:
  help:
    header: |
      Turn recordings into face crops, grouped by person, for enroll and train.
      Open tracks.html, name each group and save names.csv; enroll then takes the folder. For train,
      run the same command again, which puts the names into manifest.csv. gallery= suggests names.

      Examples:
        rgbd-face prepare source=recordings out=faces
        rgbd-face prepare source=recordings out=faces gallery=people.db
        rgbd-face prepare source=recordings out=faces detector=depth overwrite=true
        rgbd-face prepare source=sim out=faces labels=sim/truth/faces.csv
