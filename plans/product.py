"""Multiplies 2 by 2 matrices in order: python3 product.py (part START END | whole FILE)"""

from __future__ import annotations

import json
import sys
from functools import reduce


def multiply(a: list[list[int]], b: list[list[int]]) -> list[list[int]]:
    return [[row[0] * b[0][k] + row[1] * b[1][k] for k in (0, 1)] for row in a]


def term(n: int) -> list[list[int]]:
    """The nth term of e = [2; 1, 2, 1, 1, 4, 1, 1, 6, ...], as a matrix."""
    quotient = 2 if n == 0 else 2 * (n + 1) // 3 if n % 3 == 2 else 1
    return [[quotient, 1], [1, 0]]


if sys.argv[1] == "part":
    start, end = map(int, sys.argv[2:])
    print(json.dumps({"matrix": reduce(multiply, map(term, range(start, end)))}))
else:
    with open(sys.argv[2]) as parts:
        product = reduce(multiply, (json.loads(line)["value"] for line in parts))
    print(json.dumps({"e_times_1e40": product[0][0] * 10**40 // product[1][0]}))
