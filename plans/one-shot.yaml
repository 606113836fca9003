# yaml-language-server: $schema=../schemas/plan.schema.json
# The one-shot method: time 1 segment and then 2 on every device, fit a line to the two times,
# solve for the split once, and run it. The `rows` method shows its weakness, since segments taken
# in order differ in cost. Compare with `--set sampling= --set solver=`, the default way.
problem:
  kind: nqueens
  size: 15
  method: rows        # a segment is a placement of the first two rows
nodes:                # two nodes on this machine, so that there is a split even with no GPU
  - {name: first, gpus: all, cpus: 1}
  - {name: second, gpus: none, cpus: 1}
sampling:
  warmup: 1           # a first launch is slow, so its time is ignored
  sizes: [1, 2]       # two points fix the line
solver:
  rebalance: false    # a barrier after each round, and one solve
  order: natural      # each share is one run of neighbouring segments
expect:
  solutions: 2279184
