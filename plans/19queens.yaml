# yaml-language-server: $schema=../schemas/plan.schema.json
# Counts 19 queens on every GPU and CPU core of this machine.
problem:
  kind: nqueens
  size: 19
expect:
  solutions: 4968057848
