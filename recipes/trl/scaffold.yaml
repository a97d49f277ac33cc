# Baseline: RuscaRL, in ProRubric's setting.
extends: additive.yaml
output: runs/scaffold
options:
  scaffold: true
