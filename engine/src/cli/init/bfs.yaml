# hetmr run bfs.yaml   counts the pairs of vertices at each distance
problem:
  kind: bfs
  graph: ferries.csv        # an edge list, CSV, TSV or MatrixMarket; it may be gzipped
  sources: all              # or [North Quay, Skerry], which also writes outputs/distances.csv
  directed: false
  centrality: true          # writes outputs/centrality.csv
# nodes:
#   - {name: desk, gpus: all, cpus: auto}
