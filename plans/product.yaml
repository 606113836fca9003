# yaml-language-server: $schema=../schemas/plan.schema.json
# A reduction of your own: a product of matrices, which depends on their order. The first stage
# collects each segment's product in item order, and the second multiplies those. The matrices are
# the terms of the continued fraction of e, so the product gives its digits.
stages:
  parts:
    problem:
      kind: command
      run: [python3, product.py, part, "{start}", "{end}"]
      items: 60
      segment: 10
      inputs: [product.py]
      reduce: {matrix: collect}
  whole:
    needs: [parts]
    problem:
      kind: command
      run: [python3, product.py, whole, "{stages.parts.matrix}"]
      inputs: [product.py]
      reduce: {e_times_1e40: max}
    expect:
      e_times_1e40: 27182818284590452353602874713526624977572
