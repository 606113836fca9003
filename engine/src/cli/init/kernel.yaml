# hetmr run kernel.yaml   compiles pi.cu for every GPU and CPU of this machine, and runs it on all
# CPUs need a C++ compiler, and GPUs need NVRTC. A device that lacks its compiler is not used.
problem:
  kind: kernel
  source: pi.cu
  items: 1e8                # `map` is called once for each
  params: {radius: 1.0}     # constants for the source
  reduce:
    hits: sum               # fields of `Out`; pi is about 4 * hits / items
  cache: true               # a larger `items` computes only the new ones
  # seed: 0                 # random numbers depend on this and on the item, and on nothing else
  # devices: gpu            # any, gpu or cpu
