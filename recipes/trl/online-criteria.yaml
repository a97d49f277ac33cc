# Baseline: OnlineRubrics, in ProRubric's setting. The control is the untrained policy on a server.
extends: additive.yaml
output: runs/online-criteria
options:
  online_criteria: http://localhost:8001/v1#Qwen/Qwen3-4B # or the name of a column
