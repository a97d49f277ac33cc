# ProRubric's setting, for 8 GPUs: 8 x 2 x 32 = 64 prompts x 8 rollouts a step.
version: 1
policy: Qwen/Qwen3-4B
data: data/compiled.parquet # From `rubricate compile`.
output: runs/prorubric
scorer:
  reward: protocol
options:
  truncated: score # We know of no rule in the paper for cut responses.
grpo:
  max_steps: 300
  per_device_train_batch_size: 2
  gradient_accumulation_steps: 32
  num_generations: 8
  max_completion_length: 8192
  learning_rate: 1e-6
  lr_scheduler_type: constant
  beta: 0.0
  use_vllm: true
  vllm_mode: colocate
  save_steps: 25
  logging_steps: 1
