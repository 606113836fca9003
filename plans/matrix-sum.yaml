# yaml-language-server: $schema=../schemas/plan.schema.json
# Sums a 3 by 3 matrix over a million items, element by element: the normal equations for fitting
# a parabola. The sums outgrow 64 bits, and keep every digit.
problem:
  kind: command
  run: [python3, matrix_sum.py, "{start}", "{end}"]
  items: {first: 1, last: 1e6}
  segment: 1e5
  inputs: [matrix_sum.py]
  reduce: {gram: sum}
