# Baseline: OnlineRubrics, in ProRubric's setting. The control is the untrained policy on a server.
defaults:
  - additive
  - _self_

reward:
  custom_reward_function:
    reward_kwargs:
      online_criteria: http://localhost:8001/v1#Qwen/Qwen3-4B # or the name of a column
trainer:
  experiment_name: online-criteria
