"""A persistent worker that sleeps, SPEED times as fast: python3 unequal.py ITEMS"""

import json
import os
import sys
import time

MEAN_SECONDS = 0.3
items, speed = int(sys.argv[1]), float(os.environ["SPEED"])


def cost_seconds(item: int) -> float:
    """From nothing at the first item to four times the mean at the last."""
    return 4 * MEAN_SECONDS * ((item + 0.5) / items) ** 3


with open(int(os.environ["HETMR_RESULT_FD"]), "w") as answers:
    for line in sys.stdin:
        seconds = sum(map(cost_seconds, json.loads(line)["items"]))
        time.sleep(seconds / speed)
        print(json.dumps({"work_seconds": seconds}), file=answers, flush=True)
