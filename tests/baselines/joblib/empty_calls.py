"""Times `hetmr.map` beside joblib on two workers, as whole processes, and checks each answer.

It needs hetmr and joblib installed. The argument is how often to time each; the default is 5.
"""

import statistics
import subprocess
import sys
import tempfile
import time

CALLS = 20_000
HETMR = (
    "import hetmr; values = hetmr.map(lambda x: x, range({n}), nodes=[{node}], chunksize={size})"
)
JOBLIB = (
    "from joblib import Parallel, delayed; "
    "values = Parallel(2, batch_size={size!r})(delayed(lambda x: x)(x) for x in range({n}))"
)
NODE = {"gpus": "none", "cpus": 2}
CASES: list[tuple[str, int, int, object]] = [
    ("one call", 1, 1, "auto"),
    ("one call a segment", CALLS, 1, 1),
    ("chunks of 500", CALLS, 500, "auto"),
]


def seconds(code: str, calls: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        check = f"; assert values == list(range({calls}))"
        subprocess.run([sys.executable, "-c", code + check], cwd=folder, check=True)
        return time.perf_counter() - began


def main() -> None:
    rounds = int(sys.argv[1]) if sys.argv[1:] else 5
    for name, calls, chunksize, batch_size in CASES:
        ours = HETMR.format(n=calls, node=NODE, size=chunksize)
        theirs = JOBLIB.format(n=calls, size=batch_size)
        times = [(seconds(ours, calls), seconds(theirs, calls)) for _ in range(rounds)]
        hetmr, joblib = (statistics.median(column) for column in zip(*times))
        print(f"{name}: hetmr {hetmr:.3f} s, joblib {joblib:.3f} s, {joblib / hetmr:.2f} times")


if __name__ == "__main__":
    main()
