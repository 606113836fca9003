"""Writes a `map` as a folder that the engine can run: a plan, a worker, a function and items."""

from __future__ import annotations

import base64
import collections
import hashlib
import json
import os
import re
import reprlib
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from . import _modules
from ._errors import PlanError
from ._pickling import Context
from ._run import to_yaml
from ._worker import fingerprint

VERSION = "{}.{}".format(*sys.version_info)
#: Larger arguments travel as files, and a larger value that several calls share is sent once.
LINE_BYTES_MAX = 16 << 10
#: Shared values are looked for in tuples, lists and dicts of up to this length.
SEARCHED_MAX = 64
PATTERN = r"[*?\[{]"
PLAN_KEYS = ("name", "nodes", "sampling", "solver", "on_end")
OWN_KEYS = ("kind", "run", "each", "items", "segment", "reduce", "persistent", "table", "until")
#: What people pass to joblib and multiprocessing, and what to pass here.
OTHER_NAMES = {
    **dict.fromkeys(["n_jobs", "processes", "max_workers"], 'nodes=[{"cpus": N}]'),
    **dict.fromkeys(["chunk_size", "batch_size"], "chunksize"),
    "initializer": "init",
    "resume": "cache=True, or run `hetmr resume`",
}
#: Another machine may have no interpreter at this one's path.
START = """python=$(command -v "$HETMR_MAP_PYTHON" || command -v python%s || echo python3)
exec "${HETMR_PYTHON:-$python}" -u "$HETMR_INPUTS/_hetmr/worker.py\""""


def _is_plain(value: Any) -> bool:
    kind = type(value)
    if kind is int:
        return bool(-(1 << 63) <= value < 1 << 63)
    # JSON would join two halves of a surrogate pair.
    is_short_text = kind is str and len(value) <= LINE_BYTES_MAX // 64 and value.isprintable()
    return is_short_text or kind is float or kind is bool or value is None


def _is_json(value: Any) -> bool:
    """Whether it is short, and comes back from JSON as it is. `hetmr watch` can then show it."""
    if type(value) is dict:
        return (
            2 * len(value) <= SEARCHED_MAX
            and all(type(key) is str for key in value)
            and all(map(_is_plain, [*value, *value.values()]))
        )
    if type(value) is list:
        return len(value) <= SEARCHED_MAX and all(map(_is_plain, value))
    return _is_plain(value)


def _parts(value: Any, depth: int) -> Iterator[Any]:
    if not _is_plain(value):
        yield value
    if depth and type(value) in (tuple, list, dict) and len(value) <= SEARCHED_MAX:
        for part in value.values() if type(value) is dict else value:
            yield from _parts(part, depth - 1)


class Project:
    def __init__(
        self, folder: Path, calls: Sequence[tuple[Any, ...]], keys: Mapping[str, Any]
    ) -> None:
        self.folder, self.calls, self.keys = folder, calls, keys
        self.own = folder / "_hetmr"
        self.context = Context(bool(keys.get("cache")))
        #: Each item, as a worker is given it.
        self.items: list[str] = []
        #: The index of each item's call, where they are not in order.
        self.order: list[int] | None = None

    def label(self, index: int) -> str:
        arguments = ", ".join(map(reprlib.repr, self.calls[index]))
        return f"item {index} ({arguments})"

    def find(self, first: int, mark: int) -> int:
        """The number of the first item from `first` that has the fingerprint `mark`."""
        numbers = range(first, len(self.items))
        return next((at for at in numbers if fingerprint(self.items[at]) == mark), first)

    def _dumps(self, value: Any, what: Callable[[], str]) -> bytes:
        try:
            return self.context.dumps(value)
        except Exception as error:
            raise PlanError(
                f"{what()} cannot be pickled, so no node can be given it ({error}); pass plain "
                "data, and open files, connections and models inside the function or in `init`"
            ) from error

    def write_call(self, function: Callable[..., Any], init: Any, returns_errors: bool) -> None:
        (self.own / "modules").mkdir(parents=True)
        others = [at for at, call in enumerate(self.calls) if not all(map(_is_json, call))]
        shared = self._find_shared(others)
        self.context.generators.clear()
        name = getattr(function, "__name__", "the function")
        data = self._dumps((function, init, shared), lambda: f"{name}, `init` or a value in them")
        (self.own / "call.pkl").write_bytes(data)
        for kind in self.context.generators:
            warnings.warn(
                f"{name} uses a {kind} that was made here, so every worker draws the same numbers "
                "from its copy; make one inside the function, from hetmr.seed()"
            )
        self.context.shared = {id(value): at for at, value in enumerate(shared)}
        self._write_items(others)
        modules = _modules.find(self.context.modules)
        # With `inputs`, the function is to see nothing else.
        originals = {} if self.keys.get("inputs") else modules
        settings = {
            "python": VERSION,
            "returns_errors": returns_errors,
            "secrets": self.keys.get("secrets") or [],
            "has_files": self.order is not None,
            "originals": {str(relative): str(path) for relative, path in sorted(originals.items())},
        }
        (self.own / "call.json").write_text(json.dumps(settings))
        package = Path(__file__).parent
        files = {Path("worker.py"): package / "_worker.py", Path("task.py"): package / "_task.py"}
        for path in Path(cloudpickle.__file__).parent.glob("*.py"):
            files[Path("modules", "cloudpickle", path.name)] = path
        for relative, path in modules.items():
            files["modules" / relative] = path
        for relative, path in files.items():
            (self.own / relative).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, self.own / relative)

    def _find_shared(self, indices: list[int]) -> list[Any]:
        uses: collections.Counter[int] = collections.Counter()
        shared = []
        for index in indices:
            parts = (part for argument in self.calls[index] for part in _parts(argument, 2))
            for part in {id(it): it for it in parts}.values():
                uses[id(part)] += 1
                if uses[id(part)] == 2:
                    data = self._dumps(part, lambda: self.label(index))
                    shared += [part] * (len(data) > LINE_BYTES_MAX)
        return shared

    def _write_items(self, others: list[int]) -> None:
        def pickled(index: int) -> bytes:
            return self._dumps(self.calls[index], lambda: self.label(index))

        texts = {}
        for index in others:
            if len(data := pickled(index)) > LINE_BYTES_MAX:
                return self._write_files(map(pickled, range(len(self.calls))))
            # This shows in `hetmr watch`, and must be the same in every run.
            kinds = ",".join(type(it).__name__ for it in self.calls[index])[:100]
            texts[index] = f"{kinds} {base64.b64encode(data).decode()}"
        encode = json.JSONEncoder().encode
        self.items = [texts.get(at) or encode(call) for at, call in enumerate(self.calls)]
        (self.folder / "_items").write_text("\n".join(self.items), encoding="utf-8")

    def _write_files(self, pickles: Iterator[bytes]) -> None:
        """Each is named by its content, so that the cache finds it at any position."""
        (self.folder / "_items").mkdir()
        names: list[str] = []
        copies: collections.Counter[str] = collections.Counter()
        for data in pickles:
            digest = hashlib.sha256(data).hexdigest()[:32]
            copies[digest] += 1
            names.append(f"{digest}-{copies[digest]}")
            (self.folder / "_items" / names[-1]).write_bytes(data)
        self.order = sorted(range(len(names)), key=names.__getitem__)
        self.items = [f"_items/{names[index]}" for index in self.order]

    def write_plan(self, name: str, chunksize: int) -> list[str]:
        """Gives the arguments with which `hetmr run` reads it."""
        keys = self.keys
        if own := [key for key in keys if key in OWN_KEYS]:
            raise PlanError(f"map sets `{own[0]}` itself; for a plan of your own, use hetmr.run")
        if other := [key for key in keys if key in OTHER_NAMES]:
            raise PlanError(f"map has no keyword `{other[0]}`; use {OTHER_NAMES[other[0]]}")
        plan = {"name": name, **{key: it for key, it in keys.items() if key in PLAN_KEYS}}
        problem = {"retries": 0, **{key: it for key, it in keys.items() if key not in PLAN_KEYS}}
        if isinstance(plan.get("on_end"), (list, tuple)) and plan["on_end"]:
            # It would run in this temporary folder.
            plan["on_end"] = ["sh", "-c", 'cd "$0" && exec "$@"', os.getcwd(), *plan["on_end"]]
        variables = {"HETMR_MAP_PYTHON": sys.executable}
        if not isinstance(keys.get("environment") or {}, Mapping):
            raise PlanError('`environment` must be a dict, such as {"pip": "requirements.txt"}')
        if environment := dict(problem.pop("environment", None) or {}):
            variables["HETMR_MAP_PYTHON"] = "python3"
            for key in ("pip", "conda") & environment.keys():
                environment[key] = self._link(environment[key])
            defaults = {"python": VERSION} if "pip" in environment else {}
            problem["environment"] = {**defaults, **environment}
        inputs = problem.get("inputs") or []
        inputs = [inputs] if isinstance(inputs, (str, os.PathLike)) else list(inputs)
        if not inputs:
            variables["HETMR_MAP_CWD"] = os.getcwd()
        plan["problem"] = {
            **problem,
            "kind": "command",
            "run": ["sh", "-c", START % VERSION],
            "persistent": True,
            "inputs": ["_hetmr", *map(self._link, inputs)],
            "env": {**variables, **problem.get("env", {})},
            "each": {"lines": "_items"} if self.order is None else {"files": "_items/*"},
            "segment": chunksize,
            "reduce": {"value": "collect"},
        }
        sets = []
        if isinstance(plan.get("nodes"), (str, os.PathLike)):
            sets = [f"--set=nodes=@{os.path.abspath(plan.pop('nodes'))}"]
        elif plan.get("nodes") is None:
            plan.pop("nodes", None)
        text = "".join(f"{key}: {to_yaml(value)}\n" for key, value in plan.items())
        (self.folder / "map.yaml").write_text(text, encoding="utf-8")
        return [str(self.folder / "map.yaml"), *sets]

    def reword(self, error: PlanError) -> PlanError:
        """The engine's message in the caller's terms, who has never seen `map.yaml`."""
        text = str(error).removeprefix("error: ").replace("add --resume", "run `hetmr resume`")
        text = text.replace("another --out", "another `out`")
        quoted = rf"\n *--> {re.escape(str(self.folder))}/map.yaml:.*?\| +\^+ ?"
        text = re.sub(quoted, ": ", text, flags=re.DOTALL)
        if unknown := re.match(r"`problem` has no key (`.*?`)(: did you mean .*\?)?", text):
            hint = unknown[2] or "; to pass it to the function, use functools.partial"
            text = f"map has no keyword {unknown[1]}{hint}"
        return PlanError(text)

    def _link(self, path: str | os.PathLike[str]) -> str:
        """Makes a path or pattern that starts at the caller's folder work from this one."""
        if not isinstance(path, (str, os.PathLike)):
            raise PlanError(f"`inputs`, `pip` and `conda` name files, and {path!r} is not a path")
        path = Path(path)
        if not (re.search(PATTERN, str(path)) or path.expanduser().exists()):
            raise PlanError(f"`{path}` does not exist in {os.getcwd()}")
        if path.is_absolute() or not path.parts or path.parts[0] in ("..", "~"):
            return os.path.abspath(path.expanduser())
        is_pattern = re.search(PATTERN, path.parts[0])
        for entry in os.listdir() if is_pattern else path.parts[:1]:
            if not os.path.lexists(self.folder / entry):
                os.symlink(os.path.abspath(entry), self.folder / entry)
        return str(path)
