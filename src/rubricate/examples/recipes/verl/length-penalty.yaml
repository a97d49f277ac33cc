# Control: the reward falls by up to 0.5 over the second half of the token budget.
defaults:
  - additive
  - _self_

reward:
  custom_reward_function:
    reward_kwargs:
      reward: additive:length_budget=8192
trainer:
  experiment_name: length-penalty
