defaults:
  - common/command
  - common/faces
  - _self_
  - model: embedder

bundle: null  # the folder that train wrote, in place of model=
trusted: []  # modules whose classes the bundle may build, as in [lab]

hydra:
  help:
    header: |
      Write the features of every face in a data set.
      Writes features.npy, and faces.csv with a row for each of its rows.

      Examples:
        rgbd-face embed data=folder data.path=photos out=features
        rgbd-face embed data=manifest data.path=faces.csv bundle=run/bundle
