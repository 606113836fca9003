# yaml-language-server: $schema=../schemas/plan.schema.json
# A histogram of 256 bins, which a GPU counts in shared memory. On CPUs alone this takes minutes;
# `--set problem.items=1e9 --set expect=` is a shorter try.
problem:
  kind: kernel
  source: histogram.cu
  items: 1e11
  reduce: {bins: sum}
