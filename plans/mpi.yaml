# yaml-language-server: $schema=../schemas/plan.schema.json
# The four GPUs of ssh.yaml, by an MPI hostfile. Every GPU of each machine gets an agent.
problem: {kind: nqueens, size: 23}
nodes:
  - name: rack
    mpi: {hostfile: hostfile}
    cpus: none
expect: {solutions: 24233937684440}
