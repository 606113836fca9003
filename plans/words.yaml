# yaml-language-server: $schema=../schemas/plan.schema.json
# Counts words with a worker that stays alive from file to file, as one that loads a model would.
# It also leaves each file's sorted vocabulary in outputs/. Add a file to texts/ and run it again:
# only that file is read.
problem:
  kind: command
  run: [python3, words.py]
  persistent: true
  each: {files: "texts/*.txt"}
  inputs: [words.py]
  cache: true
  table: counts.csv
  reduce: {words: sum, by_length: sum, commonest: collect}
expect:
  words: 47
