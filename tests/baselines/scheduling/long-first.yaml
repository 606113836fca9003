# One long task and then twelve short ones, on two equal nodes. A queue takes 15 s.
problem:
  kind: command
  run: [sleep, "{item}"]
  each: {list: [15, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]}
solver: {order: natural}
nodes:
  - {name: a, gpus: none, cpus: 1}
  - {name: b, gpus: none, cpus: 1}
