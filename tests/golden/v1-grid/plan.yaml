# From an anonymous run.
version: 1
name: grid
base: inputs
problem:
  kind: command
  run:
  - sh
  - point.sh
  each:
    grid:
      bias:
      - 'true'
      layers:
      - '2'
      - '007'
      lr:
      - '1e-4'
      - '0.10'
      - '3E2'
  segment: 1
  seed: 0
  inputs:
  - point.sh
  reduce:
    best:
      top: 2
      by: size
      order: max
    big: sum
    seen: collect
    size: sum
  devices: any
  resources:
    threads: 1
  retries: 1
  max_failures: 0
  env: {}
  secrets: []
  persistent: false
  duplicates: false
nodes:
- name: a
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
  big: '600000000000000000000000000000000000000000000'
tolerance:
  rel: 0.0
  abs: 0.0
