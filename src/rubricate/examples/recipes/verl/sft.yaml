# Control, for verl.trainer.sft_trainer: imitate reference answers. These settings are our own.
defaults:
  - sft_trainer_engine
  - _self_

model:
  path: Qwen/Qwen3-4B
data:
  train_files: data/verl-sft.parquet # rubricate export DATA --for sft --out …
  train_batch_size: 64
  max_length: 12288
  max_token_len_per_gpu: 12288
optim:
  lr: 1.0e-5
trainer:
  project_name: rubricate
  experiment_name: sft
  total_epochs: 2
  logger: [console]
