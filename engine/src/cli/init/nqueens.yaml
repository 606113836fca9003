# hetmr run nqueens.yaml   counts the ways to place queens so that none attacks another
problem:
  kind: nqueens
  size: 16                  # 1 to 29; a recent GPU does 23 in seconds
expect:                     # optional: a different result is exit 1
  solutions: 14772512
# nodes:
#   - {name: desk, gpus: all, cpus: auto}
