version: 1
name: stages
stages:
  count:
    problem:
      kind: nqueens
      size: 6
      method: split
    needs: []
    expect: {}
  double:
    problem:
      kind: command
      run:
      - awk
      - 'BEGIN { printf "{\"twice\": %d}\n", 2 * ARGV[1] }'
      - '{stages.count.solutions}'
      segment: 1
      seed: 0
      inputs: []
      reduce:
        twice: sum
      devices: any
      resources:
        threads: 1
      retries: 1
      max_failures: 0
      env: {}
      secrets: []
      persistent: false
      duplicates: false
    needs:
    - count
    expect:
      twice: 8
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
