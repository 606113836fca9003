# yaml-language-server: $schema=../schemas/plan.schema.json
# Counts 21 queens on every GPU and CPU core of this machine.
problem:
  kind: nqueens
  size: 21
expect:
  solutions: 314666222712
