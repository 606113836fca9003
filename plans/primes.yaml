# yaml-language-server: $schema=../schemas/plan.schema.json
# Counts the primes below 100 million with a script that sieves one range of numbers.
problem:
  kind: command
  run: [python3, primes.py, "{start}", "{end}"]
  items: 1e8
  segment: 4e6
  inputs: [primes.py]
  reduce: {primes: sum, largest: max}
expect:
  primes: 5761455
  largest: 99999989
