version: 1
name: command
base: inputs
problem:
  kind: command
  run:
  - awk
  - -f
  - stats.awk
  - '{item}'
  each:
    files: data/*.txt
    send: true
  segment: 1
  seed: 0
  inputs:
  - stats.awk
  reduce:
    best:
      top: 2
      by: lines
      order: max
    each: collect
    mean: mean
    most: max
    total: sum
  devices: any
  resources:
    threads: 1
  retries: 1
  max_failures: 1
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
