# yaml-language-server: $schema=../schemas/plan.schema.json
# Counts 23 queens: seconds on a recent GPU. With no GPU it runs on the CPUs, and says within
# a few seconds how long that will take. The values below are all defaults, spelt out.
version: 1
name: 23queens
problem:
  kind: nqueens
  size: 23
  method: split
nodes:
  - name: local
    gpus: all         # all | none | [0, 1] | [GPU-<uuid>], as `hetmr devices` lists them
    cpus: auto        # auto (leaves two cores a GPU) | none | a number of threads
sampling:
  warmup: 1           # segments that are run first and not timed
  sizes: auto         # timed samples grow until they fill the device
  repeats: 1
solver:
  time_limit: 1s      # for each solve of the integer program
  rebalance: true     # solve again as speeds drift
  order: shuffled     # so that any run of segments is a fair sample
  seed: 0
expect:
  solutions: 24233937684440
