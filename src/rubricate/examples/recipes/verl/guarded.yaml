# ProRubric's setting under our own reward and defaults.
defaults:
  - prorubric
  - _self_

reward:
  custom_reward_function:
    reward_kwargs:
      reward: guarded
      truncated: lowest
trainer:
  experiment_name: guarded
