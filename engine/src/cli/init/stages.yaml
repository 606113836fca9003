# hetmr run stages.yaml   finds the mean of some random numbers, and then their spread about it
stages:
  centre:
    problem:
      kind: command
      run: [python3, spread.py, "{seed}"]   # {seed} depends on `seed` and the segment alone
      items: 8
      inputs: [spread.py]
      reduce: {mean: mean}
  spread:
    needs: [centre]
    problem:
      kind: command
      # A field of an earlier result. {stages.centre.outputs} would be the folder of its files.
      run: [python3, spread.py, "{seed}", "{stages.centre.mean}"]
      items: 8
      inputs: [spread.py]
      reduce: {variance: mean}
