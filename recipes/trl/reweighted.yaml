# Control: more weight on what matters most. recipes/reweight.py makes the data.
extends: additive.yaml
output: runs/reweighted
data: data/reweighted.parquet
