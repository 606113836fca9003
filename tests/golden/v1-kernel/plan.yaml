version: 1
name: kernel
base: inputs
problem:
  kind: kernel
  source: walk.cu
  items: 10000
  segment: 1000
  seed: 7
  inputs: []
  reduce:
    distance: sum
    least: min
    quarters: sum
  devices: any
  resources:
    threads: 1
  retries: 1
  max_failures: 0
  params:
    scale: '0.5'
  duplicates: true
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
