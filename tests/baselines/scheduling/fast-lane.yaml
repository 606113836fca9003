# 24 equal tasks on one fast lane and eight that are 20 times as slow. A queue takes 17.5 s.
problem: {kind: command, run: [sleep, "{node.seconds}"], items: 24}
nodes:
  - {name: fast, gpus: none, cpus: 1, vars: {seconds: 0.875}}
  - {name: slow, gpus: none, cpus: 8, vars: {seconds: 17.5}}
