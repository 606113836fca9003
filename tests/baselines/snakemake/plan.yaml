# Counts the bytes of each file in data/, as the Snakefile does.
name: count
problem:
  kind: command
  run: [sh, -c, 'wc -c < "$HETMR_ITEM" > "$HETMR_OUT/$(basename "$HETMR_ITEM" .txt).count"']
  each: {files: "data/*.txt"}
  cache: true
nodes: [{gpus: none}]
