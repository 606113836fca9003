# yaml-language-server: $schema=../schemas/plan.schema.json
# Counts 24 queens on every GPU and CPU core of this machine. On an even board, `torus` is
# faster than the default method.
problem:
  kind: nqueens
  size: 24
  method: torus
expect:
  solutions: 227514171973736
