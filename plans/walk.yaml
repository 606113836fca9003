# yaml-language-server: $schema=../schemas/plan.schema.json
# How far a random walk of 100 steps strays, for three step sizes. Each is sampled until the
# standard error of its mean is at most 0.005, and gets a row in outputs/walks.csv.
problem:
  kind: kernel
  source: walk.cu
  each: {grid: {sigma: [0.5, 1, 2]}}
  items: 1e9
  until: {stderr: {reach: 0.005}}
  reduce:
    reach: [mean, stderr, {quantiles: [0.5, 0.99]}]
  table: walks.csv
