version: 1
name: nqueens
problem:
  kind: nqueens
  size: 13
  method: split
nodes:
- name: a
  gpus: none
  cpus: 1
  env: {}
  required: false
- name: b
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
expect:
  solutions: 73712
tolerance:
  rel: 0.0
  abs: 0.0
