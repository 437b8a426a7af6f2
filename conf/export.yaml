defaults: [common/command, _self_]

bundle: ???  # the folder that train wrote
trusted: []  # modules whose classes the bundle may build, as in [lab]
scores: false  # also score the bundle's people, which puts their data in the file

hydra:
  help:
    header: |
      Write a bundle's model as ONNX, and check it against torch on the CPU.
      Writes model.onnx and export.json. Needs the extra [export].

      Examples:
        rgbd-face export bundle=run/bundle out=onnx
        rgbd-face export bundle=run/bundle scores=true
