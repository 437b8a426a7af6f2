defaults: [common/command, _self_]

gallery: ???  # the file that enroll wrote
subject: ???
trusted: []  # modules whose classes the gallery and its bundle may build, as in [lab]

hydra:
  help:
    header: |
      Erase a person from a gallery, its bundle, the results made with it, and the cache.
      Lists what it cannot erase.

      Example:
        rgbd-face forget gallery=people.db subject=007
