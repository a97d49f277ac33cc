# Control: more weight on what matters most. Export the output of recipes/reweight.py.
defaults:
  - additive
  - _self_

data:
  train_files: data/verl-reweighted.parquet
trainer:
  experiment_name: reweighted
