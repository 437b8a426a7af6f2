defaults:
  - common/command
  - common/enrolment
  - _self_
  - model: embedder

rename: null  # a person, who gets the name to=
to: null
merge: null  # a person, whose faces go to into=; or alone, another gallery to add to this one
into: null
upgrade: false  # describe everyone again from their sources, with model=, embedder= or bundle=
skip_missing: false  # upgrade without the faces whose sources are gone

hydra:
  help:
    header: |
      List a gallery's people, after any change that is asked for.

      Examples:
        rgbd-face gallery gallery=people.db
        rgbd-face gallery gallery=people.db rename=007 to=Alice
        rgbd-face gallery gallery=people.db upgrade=true embedder=sface
