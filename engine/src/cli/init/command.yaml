# hetmr run command.yaml             runs it on every GPU and core of this machine
# hetmr try command.yaml --item 27   runs one segment in the foreground
problem:
  kind: command
  # One argument an entry, and no shell unless you name one. hetmr fills in {start} and {end}, and
  # also {last}, {item}, {seed} and {out}, a folder whose files are kept in outputs/.
  run: [python3, collatz.py, "{start}", "{end}"]
  # Files or folders that the program needs. It works in a private folder that holds just these.
  inputs: [collatz.py]

  items: {first: 1, last: 100_000}
  segment: 5000                      # items for one run of the program
  # Or, instead of those two, one of these, with {item} or the names of columns or axes in `run`:
  # each: {files: "data/*.csv"}
  # each: {table: samples.csv}
  # each: {grid: {rate: [1e-3, 1e-4], batch: [32, 64]}}

  # Reuse the answers of earlier runs while the program, its inputs and `env` stay the same.
  # Remove it if an answer depends on anything else, such as a file that is not in `inputs`.
  cache: true
  table: results.csv                 # every answer, as a row of outputs/results.csv

  # The last line that the program prints is a JSON object with these fields.
  reduce:
    steps: sum                       # or min, max, collect, or a list such as [mean, stderr]
    longest: {top: 1, by: length, order: max}

  # devices: gpu                     # any, gpu or cpu; on a GPU the program sees that card alone
  # resources: {threads: 4}          # or {gpus: auto}, {gpus: 0.25}, {memory: 8GB}
  # timeout: 10m                     # for one segment
  # retries: 1
  # max_failures: 0                  # segments that may fail after their retries
  # secrets: [HF_TOKEN]              # variables to pass on, and mask in logs

# nodes:
#   - {name: desk, gpus: all, cpus: auto}
