# 500 commands whose costs rise as a cube, from nothing to four times the mean. The work is 620 s
# at speed 1 and the speeds add up to 31, so the ideal time is 20 s.
problem:
  kind: command
  run: [sh, -c, 'n=$((2 * {item} + 1)); exec sleep $((n * n * n * 496 / 100 / {node.speed}))e-9']
  items: 500
nodes:
  - {name: s16, gpus: none, cpus: 1, vars: {speed: 16}}
  - {name: s8, gpus: none, cpus: 1, vars: {speed: 8}}
  - {name: s4, gpus: none, cpus: 1, vars: {speed: 4}}
  - {name: s2, gpus: none, cpus: 1, vars: {speed: 2}}
  - {name: s1, gpus: none, cpus: 1, vars: {speed: 1}}
