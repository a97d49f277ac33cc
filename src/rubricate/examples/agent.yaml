# An agent looks up a number and reports it. Two steps on a CPU, with no server.
# Each prompt opens with two worked calls, without which a policy this small makes none.
version: 1
policy: HuggingFaceTB/SmolLM2-135M-Instruct
chat_template: qwen2_5 # SmolLM2's own has no tools. This one of TRL's has the same special tokens.
tools: agent_tools.py
data: agent.jsonl
output: runs/agent
scorer:
  reward: guarded
  judge: rules
options:
  rollouts: true
lora: {r: 8, target_modules: all-linear}
grpo:
  max_steps: 2
  per_device_train_batch_size: 2
  gradient_accumulation_steps: 3
  num_generations: 6
  max_completion_length: 80 # Calls and their results count too.
  max_tool_calling_iterations: 2
  temperature: 0.9
  learning_rate: 1e-4
  save_steps: 1
  logging_steps: 1
  use_cpu: true
  bf16: false
  activation_checkpointing: false
  report_to: none
