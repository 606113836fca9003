"""Times a run in which nothing has changed, of hetmr and of Snakemake, on a folder of files."""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median


def timed(folder: Path, *command: str) -> tuple[float, str, str]:
    began = time.perf_counter()
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return time.perf_counter() - began, ended.stdout, ended.stderr


def run_hetmr(folder: Path, hetmr: str, computed: int, *options: str) -> tuple[float, str]:
    """The time and the digest of a run that must compute this many items."""
    seconds, out, _ = timed(folder, hetmr, "run", "plan.yaml", "--json", *options)
    summary = json.loads(out)
    assert summary["items_computed"] == computed, summary
    return seconds, summary["digest"]


def run_snakemake(folder: Path, snakemake: str) -> float:
    seconds, out, err = timed(folder, snakemake, "--cores", "all")
    assert "Nothing to be done" in out + err, err
    return seconds


def outputs(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def compare(folder: Path, count: int, hetmr: str, snakemake: str | None) -> None:
    shutil.copytree(Path(__file__).parent, folder, dirs_exist_ok=True)
    (folder / "data").mkdir()
    for number in range(count):
        (folder / f"data/{number}.txt").write_text(f"{number}\n" * (number % 200))
    _, digest = run_hetmr(folder, hetmr, count)
    # Snakemake finds its outputs made. With no metadata of them to check, this is its fastest case.
    if snakemake:
        shutil.copytree(folder / "runs/count-latest/outputs", folder / "out")
    times: dict[str, list[float]] = {}
    for _ in range(3):
        seconds, again = run_hetmr(folder, hetmr, 0)
        assert again == digest
        times.setdefault("hetmr", []).append(seconds)
        if snakemake:
            times.setdefault("Snakemake", []).append(run_snakemake(folder, snakemake))
    for name, seconds_each in times.items():
        each = ", ".join(f"{seconds:.2f}" for seconds in seconds_each)
        print(f"nothing changed, {name}: {median(seconds_each):.2f} s ({each})", flush=True)


def edit(folder: Path, count: int, hetmr: str) -> None:
    latest = folder / "runs/count-latest/outputs"
    for name in ["new-a", "new-b", "5a", "7"]:
        (folder / f"data/{name}.txt").write_text("changed")
    (folder / "data/3.txt").unlink()
    seconds, digest = run_hetmr(folder, hetmr, 4)
    _, fresh = run_hetmr(folder, hetmr, count + 2, "--fresh", "--out", "fresh")
    assert digest == fresh and outputs(latest) == outputs(folder / "fresh/outputs")
    print(f"3 added, 1 changed, 1 deleted: 4 computed in {seconds:.2f} s, equal to a fresh run")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("count", type=int)
parser.add_argument("--hetmr", default="hetmr")
parser.add_argument("--snakemake", help="its command; without it, only hetmr is timed")
parser.add_argument("--edit", action="store_true", help="then add, change and delete files")
arguments = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    compare(Path(scratch), arguments.count, arguments.hetmr, arguments.snakemake)
    if arguments.edit:
        edit(Path(scratch), arguments.count, arguments.hetmr)
