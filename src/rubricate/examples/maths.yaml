# Word problems whose answers the math_verify check decides. Two steps on a CPU, with no server.
version: 1
policy: HuggingFaceTB/SmolLM2-135M-Instruct
data: maths.jsonl
output: runs/maths
scorer:
  reward: guarded
  judge: rules
options:
  rollouts: true
lora: {r: 8, target_modules: all-linear}
grpo:
  max_steps: 2
  per_device_train_batch_size: 8
  gradient_accumulation_steps: 2
  num_generations: 8
  max_completion_length: 40
  temperature: 0.8
  learning_rate: 1e-4
  save_steps: 1
  logging_steps: 1
  use_cpu: true
  bf16: false
  activation_checkpointing: false
  report_to: none
