# ProRubric's setting. Export the output of `rubricate compile`.
defaults:
  - rubricate
  - _self_

data:
  train_batch_size: 64
  max_prompt_length: 4096
  max_response_length: 8192
  filter_overlong_prompts: true
actor_rollout_ref:
  model:
    path: Qwen/Qwen3-4B
  actor:
    optim:
      lr: 1.0e-6
    ppo_mini_batch_size: 64
    use_dynamic_bsz: true
    use_kl_loss: false
  rollout:
    name: vllm
    n: 8
reward:
  custom_reward_function:
    reward_kwargs:
      reward: protocol
      truncated: score # We know of no rule in the paper for cut responses.
trainer:
  experiment_name: prorubric
  total_training_steps: 300
