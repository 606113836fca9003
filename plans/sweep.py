"""Descends the narrow bowl (x^2 + 50 y^2) / 2 for 100 steps, and reports how low it got."""

import argparse
import json

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rate", type=float, required=True)
parser.add_argument("--momentum", type=float, required=True)
settings = parser.parse_args()

x, y, dx, dy = 1.0, 1.0, 0.0, 0.0
for step in range(100):
    dx = settings.momentum * dx - settings.rate * x
    dy = settings.momentum * dy - settings.rate * 50 * y
    x, y = x + dx, y + dy
    loss = (x * x + 50 * y * y) / 2
    if loss > 1e9:
        raise OverflowError(f"diverged at step {step}")
print(json.dumps({"loss": loss, "x": x, "y": y}))
