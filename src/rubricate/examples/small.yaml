# A few steps on a CPU, to see every part work. First run `rubricate examples`.
version: 1
policy: HuggingFaceTB/SmolLM2-135M-Instruct
data: examples.jsonl
output: runs/small
scorer:
  reward: guarded
options:
  truncated: score # Most answers run past 64 tokens.
  rollouts: true
lora: {r: 8, target_modules: all-linear}
grpo:
  max_steps: 6
  per_device_train_batch_size: 8
  num_generations: 4
  max_completion_length: 64
  learning_rate: 1e-4
  save_steps: 2
  logging_steps: 1
  use_cpu: true
  bf16: false
  activation_checkpointing: false
  report_to: none
