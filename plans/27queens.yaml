# yaml-language-server: $schema=../schemas/plan.schema.json
# The largest board whose count is known. It can be done in parts:
#   hetmr run plans/27queens.yaml --out runs/q27 --resume --for 10m
problem:
  kind: nqueens
  size: 27
expect:
  solutions: 234907967154122528
