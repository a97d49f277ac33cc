# Control: a KL penalty. The paper sweeps 0.005, 0.01 and 0.04.
extends: additive.yaml
output: runs/kl
grpo:
  beta: 0.01
