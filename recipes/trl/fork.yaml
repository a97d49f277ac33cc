# FORK's setting for medicine, for 4 GPUs: 4 x 8 x 64 = 128 prompts x 16 rollouts a step.
version: 1
policy: Qwen/Qwen2.5-7B-Instruct
data: data/train.parquet
output: runs/fork
scorer:
  reward: fork:beta=1 # For science the paper takes 1.25.
options:
  truncated: score # We know of no rule in the paper for cut responses.
grpo:
  num_train_epochs: 3
  per_device_train_batch_size: 8
  gradient_accumulation_steps: 64
  num_generations: 16
  max_completion_length: 2000 # Our reading of the paper's 2,000 tokens of context.
  temperature: 1.0
  learning_rate: 4.2e-6
  lr_scheduler_type: constant_with_warmup
  warmup_steps: 0.05
  use_vllm: true
  vllm_mode: colocate
  save_steps: 25
  logging_steps: 1
