"""A persistent worker that does nothing but parse each request and answer it."""

import json
import os
import sys

with open(int(os.environ["HETMR_RESULT_FD"]), "w") as answers:
    for line in sys.stdin:
        answers.write(json.dumps({"n": len(json.loads(line)["items"])}) + "\n")
        answers.flush()
