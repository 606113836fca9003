"""Sums the outer product of (1, x, x^2) with itself: python3 matrix_sum.py START END"""

import json
import sys

start, end = map(int, sys.argv[1:])
moments = [sum(x**power for x in range(start, end)) for power in range(5)]
print(json.dumps({"gram": [moments[row : row + 3] for row in range(3)]}))
