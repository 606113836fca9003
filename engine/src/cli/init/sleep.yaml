# hetmr run sleep.yaml   shows how work is shared between a fast node and a slow one
problem:
  kind: sleep
  segments: 1000
  mean: 10ms                # for one segment, at speed 1
  costs: peaked             # even, rising, peaked or heavy_tailed
nodes:
  - {name: fast, gpus: none, cpus: 1, env: {HETMR_SLEEP_SPEED: 9}}
  - {name: slow, gpus: none, cpus: 1, env: {HETMR_SLEEP_SPEED: 1}}
