# yaml-language-server: $schema=../schemas/plan.schema.json
# This machine starts at once, and eight GPUs join it when their job leaves the queue.
# On the login node itself, or in a batch script, leave out `ssh` and the first node.
problem: {kind: nqueens, size: 27}
nodes:
  - name: desk
  - name: hpc
    ssh: login1
    slurm:
      partition: gpu
      nodes: 2
      gpus_per_node: 4
      time: 2h
      renew: 3        # up to three more jobs, as each runs out of time
    cpus: none
expect: {solutions: 234907967154122528}
