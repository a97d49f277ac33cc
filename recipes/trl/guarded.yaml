# ProRubric's setting under our own reward and defaults.
extends: prorubric.yaml
output: runs/guarded
scorer:
  reward: guarded
options:
  truncated: lowest
