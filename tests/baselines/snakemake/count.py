"""A persistent worker that writes the size of each file to a file, as the Snakefile does."""

import json
import os
import sys
from pathlib import Path

with open(int(os.environ["HETMR_RESULT_FD"]), "w") as answers:
    for line in sys.stdin:
        request, records = json.loads(line), []
        for path in map(Path, request["items"]):
            name = f"{path.stem}.count"
            Path(request["out"], name).write_text(f"{path.stat().st_size}\n")
            records.append({"file": name})
        print(json.dumps(records), file=answers, flush=True)
