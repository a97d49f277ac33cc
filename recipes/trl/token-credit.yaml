# `guarded`, with an advantage for each token.
extends: guarded.yaml
output: runs/token-credit
options:
  token_credit: true
