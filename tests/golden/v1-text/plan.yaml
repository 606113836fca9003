# From an anonymous run.
version: 1
name: name
problem:
  kind: command
  run:
  - sh
  - -c
  - 'sleep 0.1; echo "{\"letters\": $((${#0} + ${#NAME}))}"'
  - '{checkpoint}.pt'
  items: 12
  segment: 1
  seed: 0
  inputs: []
  reduce:
    letters: sum
  devices: any
  resources:
    threads: 1
  retries: 1
  max_failures: 0
  env:
    NAME: '{{checkpoint}}'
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
