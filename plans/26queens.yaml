# yaml-language-server: $schema=../schemas/plan.schema.json
# The largest even board whose count is known: minutes on a recent GPU.
problem:
  kind: nqueens
  size: 26
  method: torus
expect:
  solutions: 22317699616364044
