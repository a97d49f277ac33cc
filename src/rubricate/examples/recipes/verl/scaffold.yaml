# Baseline: RuscaRL, in ProRubric's setting.
defaults:
  - additive
  - _self_

actor_rollout_ref:
  rollout:
    agent:
      default_agent_loop: scaffold
      agent_loop_config_path: recipes/verl/agent_loops/scaffold.yaml
reward:
  custom_reward_function:
    reward_kwargs:
      scaffold: true
trainer:
  experiment_name: scaffold
