# yaml-language-server: $schema=../schemas/plan.schema.json
# How many moves a knight needs from any square of a chessboard to any other.
# With --set problem.sources=[a1] --set expect= it writes a shortest way from a1 to each square.
problem:
  kind: bfs
  graph: knight.csv
  centrality: true
expect:
  vertices: 64
  edges: 168
  hops: [64, 336, 1080, 1536, 900, 176, 4]
  diameter: 6
