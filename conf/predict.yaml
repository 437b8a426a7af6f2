defaults:
  - common/command
  - common/job
  - _self_

false_alarm: null  # the share of strangers' tracks that may get a name; by default the gallery's
closed_set: false  # everyone present is enrolled, so each track takes the nearest free name
video: false  # also write videos/RECORDING.mp4
blur: true  # in the video: true hides heads with no name, scene hides all but named faces
boxes: true  # in the video: draw a box round each face
captions: true  # in the video: write each face's track and name above it

hydra:
  help:
    header: |
      Find, track and name the people in recordings and photos.
      Writes report.html, people.csv, tracks.csv, faces.csv and summary.json. The same command
      resumes a run cut short, and after a change to the gallery it names again without reading.

      Examples:
        rgbd-face predict source=recordings gallery=people.db out=night
        rgbd-face predict source=recordings gallery=people.db out=night shard=1/4
        rgbd-face predict source=phone.mp4 gallery=people.db video=true boxes=false captions=false
        rgbd-face predict source=walk.mkv detector=depth video=true
