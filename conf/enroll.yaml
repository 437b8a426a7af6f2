defaults:
  - common/command
  - common/enrolment
  - _self_
  - model: embedder

subject: null  # who the recordings show; of any other source, the only person to take
session: null  # the only session to take
track: null  # which track is the subject, in a recording of several people
strangers: false  # never name these people; they only help to set the threshold
cropped: null  # whether pictures with no box are face crops; null judges by their faces

hydra:
  help:
    header: |
      Add people to a gallery, which is made if need be. Nothing is trained.
      source= is a folder per person, what prepare wrote, a manifest, or recordings with subject=.

      Examples:
        rgbd-face enroll gallery=lab.db source=photos
        rgbd-face enroll bundle=run/bundle gallery=people.db source=faces/manifest.csv
        rgbd-face enroll gallery=people.db source=walk.mkv subject=007
        rgbd-face enroll gallery=people.db source=others.csv strangers=true
