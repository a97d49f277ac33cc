# The baseline: the usual weighted sum.
defaults:
  - prorubric
  - _self_

reward:
  custom_reward_function:
    reward_kwargs:
      reward: additive
trainer:
  experiment_name: additive
