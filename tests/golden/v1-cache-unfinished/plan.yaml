# From an anonymous run.
version: 1
name: saved
base: inputs
problem:
  kind: command
  run:
  - sh
  - count.sh
  - '{item}'
  - '{checkpoint}'
  each:
    list:
    - 1
    - 2
    - 5
  segment: 1
  seed: 0
  inputs:
  - count.sh
  reduce:
    resumed_at: sum
  cache: true
  devices: any
  resources:
    threads: 1
  retries: 1
  max_failures: 0
  env: {}
  secrets: []
  persistent: false
  checkpoint_placeholder: true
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
  order: natural
  seed: 0
expect: {}
tolerance:
  rel: 0.0
  abs: 0.0
