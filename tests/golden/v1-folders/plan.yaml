# From an anonymous run.
version: 1
name: folders
base: inputs
problem:
  kind: command
  run:
  - sh
  - -c
  - 'echo "{\"bytes\": $(find {item} -type f | xargs cat | wc -c), \"seed\": {seed}}"'
  each:
    folders: d/*
  segment: 1
  seed: 0
  inputs: []
  reduce:
    bytes:
    - sum
    - std
    seed: collect
  cache: true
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
expect: {}
tolerance:
  rel: 0.0
  abs: 0.0
