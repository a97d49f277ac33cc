# Control: the reward falls by up to 0.5 over the second half of the token budget.
extends: additive.yaml
output: runs/length-penalty
scorer:
  reward: additive:length_budget=8192
