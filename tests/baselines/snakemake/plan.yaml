# Counts the bytes of each file in data/, as the Snakefile does.
name: count
problem:
  kind: command
  run: [python3, count.py]
  inputs: [count.py]
  persistent: true
  each: {files: "data/*.txt"}
  segment: 100
  cache: true
nodes: [{gpus: none}]
