# yaml-language-server: $schema=../schemas/plan.schema.json
# Nobody knows this count, so there is nothing to expect. It can be done in parts, and there is
# no result until the last segment has counted:
#   hetmr run plans/28queens.yaml --out runs/q28 --resume --for 1h
problem:
  kind: nqueens
  size: 28
  method: torus
