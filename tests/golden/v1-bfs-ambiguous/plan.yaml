# From an anonymous run.
version: 1
name: ambiguous
base: inputs
problem:
  kind: bfs
  graph: tree.csv
  sources: all
  directed: false
  centrality: false
  distances: false
nodes:
- name: local
  gpus: none
  cpus: 1
  env: {}
  required: false
sampling:
  warmup: 1
  sizes: auto
  repeats: 1
solver:
  time_limit: 1s
  rebalance: true
  order: shuffled
  seed: 0
expect: {}
tolerance:
  rel: 0.0
  abs: 0.0
