# yaml-language-server: $schema=../schemas/plan.schema.json
# Pi by Monte Carlo, on every GPU and core at once: 4 * hits / items. On CPUs alone this takes
# minutes; `--set problem.items=1e9 --set expect=` is a shorter try.
problem:
  kind: kernel
  source: pi.cu
  items: 1e11
  params: {radius: 1.0}
  reduce: {hits: sum}
expect:                     # as tests/baselines/pi.cu counts
  hits: 78539665008
