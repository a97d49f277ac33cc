# FORK's setting for medicine, with 4 GPUs for the policy.
defaults:
  - rubricate
  - _self_

data:
  train_batch_size: 128
  max_prompt_length: 2000
  max_response_length: 2000 # Our reading of the paper's 2,000 tokens of context.
  filter_overlong_prompts: true
actor_rollout_ref:
  model:
    path: Qwen/Qwen2.5-7B-Instruct
  actor:
    optim:
      lr: 4.2e-6
      lr_warmup_steps_ratio: 0.05
      lr_scheduler_type: constant
    ppo_mini_batch_size: 128
    use_dynamic_bsz: true
  rollout:
    name: vllm
    n: 16
    temperature: 1.0
reward:
  custom_reward_function:
    reward_kwargs:
      reward: fork:beta=1 # For science the paper takes 1.25.
      truncated: score # We know of no rule in the paper for cut responses.
trainer:
  experiment_name: fork
  total_epochs: 3
  n_gpus_per_node: 4
