# yaml-language-server: $schema=../schemas/plan.schema.json
# Shows the scheduler with no GPU: four agents, 20 times apart in speed, sleep through segments of
# unequal cost. The work is 640 s at speed 1 and the speeds add up to 32, so the ideal time is 20 s.
problem:
  kind: sleep
  segments: 64_000
  mean: 10ms
  costs: peaked
nodes:
  - {name: fast, gpus: none, cpus: 1, env: {HETMR_SLEEP_SPEED: 20}}
  - {name: good, gpus: none, cpus: 1, env: {HETMR_SLEEP_SPEED: 8}}
  - {name: fair, gpus: none, cpus: 1, env: {HETMR_SLEEP_SPEED: 3}}
  - {name: slow, gpus: none, cpus: 1, env: {HETMR_SLEEP_SPEED: 1}}
