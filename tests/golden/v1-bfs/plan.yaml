version: 1
name: bfs
base: inputs
problem:
  kind: bfs
  graph: knight.csv
  sources:
  - a1
  - d4
  directed: false
  centrality: true
  distances: true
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
expect: {}
tolerance:
  rel: 0.0
  abs: 0.0
