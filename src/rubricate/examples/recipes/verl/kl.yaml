# Control: a KL penalty. The paper sweeps 0.005, 0.01 and 0.04.
defaults:
  - additive
  - _self_

actor_rollout_ref:
  actor:
    use_kl_loss: true
    kl_loss_coef: 0.01
trainer:
  experiment_name: kl
