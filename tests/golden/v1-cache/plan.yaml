# From an anonymous run.
version: 1
name: cache
base: inputs
problem:
  kind: command
  run:
  - sh
  - dose.sh
  each:
    table: doses.csv
  segment: 2
  seed: 0
  inputs:
  - dose.sh
  reduce:
    best:
      top: 1
      by: x
      order: max
      keep:
      - x
    v:
      stack: v.npy
      dtype: int16
    x:
    - count
    - mean
    - variance
    - quantiles:
      - 0.5
  table: results.csv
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
