# The baseline: the usual weighted sum.
extends: prorubric.yaml
output: runs/additive
scorer:
  reward: additive
