# yaml-language-server: $schema=../schemas/plan.schema.json
# Shows the scheduler with no GPU: four nodes, 10 times apart in speed, sleep through items of
# skewed cost. The work is 360 s at speed 1 and the speeds add up to 18, so the ideal time is 20 s.
problem:
  kind: command
  run: [python3, unequal.py, "1200"]
  persistent: true
  items: 1200
  inputs: [unequal.py]
  reduce: {work_seconds: sum}
  duplicates: true
nodes:
  - {name: fast, gpus: none, cpus: 1, env: {SPEED: 10}}
  - {name: good, gpus: none, cpus: 1, env: {SPEED: 5}}
  - {name: fair, gpus: none, cpus: 1, env: {SPEED: 2}}
  - {name: slow, gpus: none, cpus: 1, env: {SPEED: 1}}
expect:
  work_seconds: 360.0
tolerance: {rel: 1e-6}
