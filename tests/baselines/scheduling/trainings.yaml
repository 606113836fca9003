# Small trainings, each of which leaves most of a GPU idle. It needs PyTorch.
problem:
  kind: command
  run: [python3, trainings.py, 200, 0]
  persistent: true
  inputs: [trainings.py]
  items: 400
  reduce: {learnt: sum}
  resources: {gpus: auto}
expect: {learnt: 400}
