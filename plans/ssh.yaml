# yaml-language-server: $schema=../schemas/plan.schema.json
# Four GPUs in three machines, by ssh. They need NVIDIA's driver and your key, and nothing else.
# `hetmr devices plans/ssh.yaml` shows what each has.
problem: {kind: nqueens, size: 23}
nodes:
  - {name: lab1, ssh: lab1, gpus: [0, 1], cpus: none}
  - {name: lab2, ssh: lab2, gpus: [0], cpus: none}
  - {name: lab3, ssh: lab3, gpus: [0], cpus: none}
expect: {solutions: 24233937684440}
