# @package _global_
# What every command shares.

out: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}  # a sweep's jobs go to OUT/0, OUT/1, ...
overwrite: false  # replace what this command wrote in `out` with other settings
device: auto  # auto, cpu, cuda or cuda:N

hydra:
  run:
    dir: ${out}
  sweep:
    dir: ${out}
    subdir: ${hydra.job.num}
  output_subdir: null
  callbacks:
    preflight:
      _target_: rgbd_face.cli.preflight.Preflight
  job:
    chdir: false
  job_logging:
    formatters:
      simple:
        format: "%(message)s"
    handlers:
      file:
        delay: true  # never opened: logs go to the console alone
    root:
      level: WARNING
      handlers: [console]
    loggers:
      rgbd_face:
        level: INFO
  help:
    template: |-
      ${hydra.help.header}
      Groups (choose with group=option):

      $APP_CONFIG_GROUPS
      Keys (set with key=value; --multirun sweeps over key=a,b):

      $CONFIG
