# Control: imitate each row's reference answer, with no reward. These settings are our own.
version: 1
policy: Qwen/Qwen3-4B
data: data/train.parquet
output: runs/sft
sft:
  num_train_epochs: 2
  per_device_train_batch_size: 2
  gradient_accumulation_steps: 4
  max_length: 12288
  learning_rate: 1e-5
  save_steps: 100
