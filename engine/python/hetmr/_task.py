"""What a mapped function can ask about its own call. On a node, this file stands in for the package."""

from __future__ import annotations

import os
from pathlib import Path

_seed: int | None = None


def seed() -> int:
    """A number below 2**31 for this call, the same each time that this `map` is run."""
    if _seed is None:
        raise RuntimeError("hetmr.seed() works only inside a function that hetmr.map runs")
    return _seed


def checkpoint() -> Path:
    """A folder that the next attempt at this call gets back."""
    if _seed is None:
        raise RuntimeError("hetmr.checkpoint() works only inside a function that hetmr.map runs")
    # A chunk's calls share the engine's folder.
    folder = Path(os.environ["HETMR_CHECKPOINT"], str(_seed))
    folder.mkdir(exist_ok=True)
    return folder
