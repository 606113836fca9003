version: 1
name: queens-on-gpu
problem:
  kind: nqueens
  size: 17
  method: split
nodes:
- name: card
  gpus:
  - 0
  cpus: none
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
expect:
  solutions: 95815104
tolerance:
  rel: 0.0
  abs: 0.0
