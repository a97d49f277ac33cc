# `guarded`, with an advantage for each token.
defaults:
  - guarded
  - _self_

algorithm:
  adv_estimator: token_credit
reward:
  custom_reward_function:
    reward_kwargs:
      token_credit: true
trainer:
  experiment_name: token-credit
