# yaml-language-server: $schema=../schemas/plan.schema.json
# The exact sum of 100 million random 3 by 3 matrices of doubles: the same bits on any devices.
problem:
  kind: kernel
  source: scatter.cu
  items: 1e8
  inputs: [factor.csv]
  reduce: {scatter: sum}
# What theory expects, to within seven standard deviations of the largest element.
expect:
  scatter:
    - [1.0e8, 0.5e8, -1.0e8]
    - [0.5e8, 4.25e8, 0.0]
    - [-1.0e8, 0.0, 10.0625e8]
tolerance: {abs: 1e6}
