"""Finds the caller's own modules that a function needs, so that they can be sent with it."""

from __future__ import annotations

import ast
import os
import site
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

#: A package's other files are sent up to this size each.
DATA_BYTES_MAX = 1 << 20


def _own_folders() -> list[Path]:
    """The entries of `sys.path` that are neither Python's nor an installer's."""
    installed = [os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages()]
    folders = (Path(entry).absolute() for entry in sys.path)
    return [
        folder
        for folder in folders
        if not any(folder.is_relative_to(other) for other in installed)
        and folder.name not in ("site-packages", "dist-packages")
    ]


def _package_files(folder: Path) -> Iterator[Path]:
    # Without `__init__.py` it may be a folder of data that merely has a script in it.
    has_data = (folder / "__init__.py").is_file()
    for parent, folders, names in os.walk(folder):
        folders[:] = [it for it in folders if it != "__pycache__" and not it.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if path.suffix in (".py", ".so") or (
                has_data and path.is_file() and path.stat().st_size <= DATA_BYTES_MAX
            ):
                yield path


def _imports(source: Path) -> Iterator[str]:
    try:
        tree = ast.parse(source.read_bytes())
    except (SyntaxError, ValueError):
        # The node says so, if it comes to import this file.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0 and node.module:
            yield node.module


def _locations(name: str) -> list[Path]:
    """The file or the folders of a top-level module. Nothing is imported."""
    import importlib.util

    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    places = list(spec.submodule_search_locations or [spec.origin or ""] * spec.has_location)
    return [Path(place).absolute() for place in places if place]


def find(names: Iterable[str]) -> dict[Path, Path]:
    """The files of those of `names` that are the caller's own, and of all that these import, by
    their paths under `sys.path`."""
    folders, waiting = _own_folders(), list(names)
    seen = {"", "__main__", "hetmr", "cloudpickle"}
    found: dict[Path, Path] = {}
    while waiting:
        name = waiting.pop().partition(".")[0]
        if name in seen:
            continue
        seen.add(name)
        for place in (it for it in _locations(name) if it.parent in folders):
            for path in _package_files(place) if place.is_dir() else [place]:
                found.setdefault(path.relative_to(place.parent), path)
                waiting.extend(_imports(path) if path.suffix == ".py" else [])
    return found
