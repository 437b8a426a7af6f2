defaults:
  - common/command
  - common/job
  - _self_

bundle: null  # the folder that train wrote; without it nobody is named
gallery: null  # the file that enroll wrote; by default the people the bundle was trained on
false_alarm: null  # the share of strangers' tracks that may get a name; by default the gallery's
video: false  # also write videos/RECORDING.mp4
blur: true  # in the video: true hides heads with no name, scene hides all but named faces

hydra:
  help:
    header: |
      Find, track and name the people in recordings.
      Writes faces.csv, tracks.csv and summary.json. The same command resumes a run cut short.

      Examples:
        rgbd-face predict source=recordings bundle=run/bundle gallery=people.db out=night
        rgbd-face predict source=recordings bundle=run/bundle gallery=people.db out=night shard=1/4
        rgbd-face predict source=walk.mkv detector=depth video=true
        rgbd-face predict source=phone.mp4 detector=face bundle=run/bundle gallery=people.db
