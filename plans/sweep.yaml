# yaml-language-server: $schema=../schemas/plan.schema.json
# Tries gradient descent at every point of a grid, and keeps the best three. At two points it
# diverges and the script crashes; `max_failures` lets the run finish, and the table keeps their rows.
# Add a value to the grid and run it again: only the new points are computed.
problem:
  kind: command
  run: [python3, sweep.py, --rate, "{rate}", --momentum, "{momentum}"]
  each:
    grid:
      rate: [1e-3, 1e-2, 0.03, 0.07]
      momentum: [0, 0.5, 0.9]
  inputs: [sweep.py]
  cache: true
  table: results.csv
  reduce:
    best: {top: 3, by: loss, order: min, keep: [loss]}
  retries: 0
  max_failures: 2
