"""Maps a function or a program over unequal GPUs and CPUs, on one machine or many.

This package drives the `hetmr` command, so every call here is an ordinary run.
"""

from ._errors import Error, PlanError, RemoteError, RunError, WorkerError
from ._map import as_completed, map
from ._run import Run, load, run
from ._task import checkpoint, seed

__all__ = [
    "Error",
    "PlanError",
    "RemoteError",
    "Run",
    "RunError",
    "WorkerError",
    "as_completed",
    "checkpoint",
    "load",
    "map",
    "run",
    "seed",
]
