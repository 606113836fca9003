"""A persistent worker: it reads a request a line, and answers each with a line."""

import json
import os
import re
import sys
from collections import Counter
from pathlib import Path

# Whatever is slow to load belongs here, before the loop.
WORD = re.compile(r"\w+")

with open(int(os.environ["HETMR_RESULT_FD"]), "w") as answers:
    for line in sys.stdin:
        request = json.loads(line)
        (path,) = map(Path, request["items"])
        words = WORD.findall(path.read_text(encoding="utf-8").lower())
        vocabulary = "".join(f"{word}\n" for word in sorted(set(words)))
        Path(request["out"], f"{path.stem}.words").write_text(vocabulary, encoding="utf-8")
        answer = {
            "words": len(words),
            "by_length": Counter(map(len, words)),
            "commonest": Counter(words).most_common(3),
        }
        print(json.dumps(answer), file=answers, flush=True)
