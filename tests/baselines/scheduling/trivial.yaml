# hetmr's own cost for each segment of a persistent worker.
problem:
  kind: command
  run: [python3, trivial.py]
  persistent: true
  inputs: [trivial.py]
  items: 1000000
  segment: 1
  reduce: {n: sum}
nodes: [{gpus: none, cpus: 2}]
expect: {n: 1000000}
