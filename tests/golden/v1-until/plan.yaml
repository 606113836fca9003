# From an anonymous run.
version: 1
name: until
base: inputs
problem:
  kind: kernel
  source: noise.cu
  items: 100000
  each:
    random:
      n: 2
      of:
        scale:
          log_uniform:
          - 0.5
          - 2
        shift:
          range:
          - 100
          - 101
          - 0.25
  segment: 200
  seed: 0
  inputs: []
  reduce:
    x:
    - mean
    - stderr
    - quantiles:
      - 0.9
  table: points.jsonl
  cache: true
  until:
    stderr:
      x: 0.05
  devices: any
  resources:
    threads: 1
  retries: 1
  max_failures: 0
  params: {}
  duplicates: true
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
