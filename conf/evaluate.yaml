defaults:
  - common/command
  - common/experiment
  - _self_
  - model: embedder

bundle: null  # the folder that train wrote, in place of model=
trusted: []  # modules whose classes the bundle may build, as in [lab]

hydra:
  help:
    header: |
      Score a bundle or a pretrained model on a data set, with no training.
      Writes metrics.json, scores.npz and report.html.

      Examples:
        rgbd-face evaluate data=folder data.path=photos
        rgbd-face evaluate data=manifest data.path=faces.csv protocol=pairs protocol.path=pairs.csv
        rgbd-face evaluate data=manifest data.path=newcomers.csv bundle=run/bundle
