# What any verl run needs to use rubricate. The other recipes build on it.
defaults:
  - ppo_trainer
  - _self_

algorithm:
  adv_estimator: grpo
data:
  train_files: data/verl-train.parquet # rubricate export DATA --out …
  val_files: data/verl-validation.parquet # rubricate export DATA --for verl-validation --out …
reward:
  reward_manager:
    source: importlib
    name: RewardManager
    module:
      path: pkg://rubricate.trainers.verl
  custom_reward_function:
    reward_kwargs:
      reward: guarded
      # Read from RUBRICATE_JUDGE and RUBRICATE_MODEL on each worker unless they are set here.
      judge: null
      model: null
trainer:
  project_name: rubricate
  logger: [console]
  save_freq: 25
  v1:
    sampler:
      custom_sampler:
        path: pkg://rubricate.trainers.verl
        name: Sampler
