defaults:
  - common/command
  - common/source
  - common/detection
  - _self_

bundle: ???  # the folder that train wrote
gallery: ???  # the SQLite file to create or add to
subject: null  # who the recordings show; of a manifest, the only person to take
session: null  # of a manifest, the only session to take
track: null  # which track is the subject, in a recording of several people
strangers: false  # never name these people; they only help to set the threshold
false_alarm: null  # the share of strangers' tracks that may get a name; the gallery's, at first 0.05
batch_size: null

hydra:
  help:
    header: |
      Add people to a gallery, from a manifest or from recordings of one person. Nothing is trained.

      Examples:
        rgbd-face enroll bundle=run/bundle gallery=people.db source=faces/manifest.csv
        rgbd-face enroll bundle=run/bundle gallery=people.db source=walk.mkv subject=007
        rgbd-face enroll bundle=run/bundle gallery=people.db source=others.csv strangers=true
