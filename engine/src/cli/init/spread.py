"""Draws numbers from SEED, and reports their mean, or their variance about a given MEAN."""

import json
import random
import sys
from statistics import fmean

stream = random.Random(int(sys.argv[1]))
numbers = [stream.random() for _ in range(10_000)]
if len(sys.argv) == 2:
    print(json.dumps({"mean": fmean(numbers)}))
else:
    mean = float(sys.argv[2])
    print(json.dumps({"variance": fmean((number - mean) ** 2 for number in numbers)}))
