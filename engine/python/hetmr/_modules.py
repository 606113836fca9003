"""Finds the caller's own modules that a function needs, so that they can be sent with it."""

from __future__ import annotations

import ast
import os
import site
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

#: A package's other files are sent up to this size each.
DATA_BYTES_MAX = 1 << 20


def _is_own(place: Path) -> bool:
    """Whether a module is neither Python's nor an installer's."""
    installed = [os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages()]
    is_installed = any(place.is_relative_to(other) for other in installed)
    return not is_installed and not {"site-packages", "dist-packages"} & {*place.parts}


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


def _parse(source: Path) -> ast.Module:
    try:
        return ast.parse(source.read_bytes())
    except (SyntaxError, ValueError):
        # The node says so, if it comes to import this file.
        return ast.Module([], [])


def _warn_of_changes(name: str, tree: ast.Module) -> None:
    """Workers import a module afresh, so they miss what was assigned to it here."""
    values = vars(sys.modules[name]) if name in sys.modules else {}
    nodes = (it for it in ast.walk(tree) if isinstance(it, ast.Name))
    assigned = [it.id for it in nodes if isinstance(it.ctx, ast.Store)]
    for line in (it for it in tree.body if isinstance(it, (ast.Assign, ast.AnnAssign))):
        key = getattr(line.targets[0] if isinstance(line, ast.Assign) else line.target, "id", "")
        if isinstance(line.value, ast.Constant) and assigned.count(key) == 1 and key in values:
            here, there = values[key], line.value.value
            if type(here) is not type(there) or here != there:
                warnings.warn(
                    f"{name}.{key} has another value here, but workers import {name} from its "
                    f"file, where it is {there!r}; pass it as an argument, or reload the module"
                )


def _imports(tree: ast.Module) -> Iterator[str]:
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
    waiting = list(names)
    seen = {"", "__main__", "hetmr", "cloudpickle"}
    found: dict[Path, Path] = {}
    while waiting:
        name = waiting.pop().partition(".")[0]
        if name in seen:
            continue
        seen.add(name)
        for place in filter(_is_own, _locations(name)):
            for path in _package_files(place) if place.is_dir() else [place]:
                found.setdefault(relative := path.relative_to(place.parent), path)
                if path.suffix == ".py":
                    waiting.extend(_imports(tree := _parse(path)))
                    module = ".".join(relative.with_suffix("").parts).removesuffix(".__init__")
                    _warn_of_changes(module, tree)
    return found
