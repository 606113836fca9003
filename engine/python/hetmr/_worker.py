"""The persistent worker of a `map`. It is sent to each node, and needs only the standard library.

An item is a line of JSON with a call's arguments, a line with their pickle, or a file with that. An
answer has a record for each item, whose `value` is a plain value or says where a pickle is.
"""

from __future__ import annotations

import binascii
import io
import json
import os
import pickle
import sys
import types
from collections.abc import Callable
from importlib import machinery
from typing import IO, Any

#: Starts the line of a log that describes the exception which has failed its segment.
FAILURE_MARK = "[hetmr: raised] "
#: A chunk's pickles beyond this, and any one beyond a sixteenth of it, travel as files.
INLINE_BYTES_MAX = 512 << 10
PLAIN_CHARS_MAX = 200
SEED_STEP = 0x9E3779B1
#: `json.loads` without its checks for encodings and white space, which cost as much as the parsing.
parse = json.JSONDecoder().raw_decode


class Unpickler(pickle.Unpickler):
    """Undoes `_pickling.Pickler.persistent_id`."""

    def __init__(self, file: IO[bytes], shared: list[Any]) -> None:
        super().__init__(file)
        self.shared = shared
        self.sets: dict[int, Any] = {}

    def persistent_load(self, pid: Any) -> Any:
        if isinstance(pid, str):
            return pid
        if pid[0] == "shared":
            return self.shared[pid[1]]
        return self.sets.setdefault(pid[1], (set if pid[0] == "set" else frozenset)(pid[2]))


class Problem(Exception):
    """Not the function's own fault. Its arguments are what is wrong, and the cure."""


def dump(value: Any) -> bytes:
    """Classes of the caller's script go by name, so that they come back as themselves."""
    import pkgutil

    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, obj: Any) -> Any:
            is_callers = isinstance(obj, type) and obj.__module__ == "__main__"
            if is_callers and (name := obj.__dict__.get("__hetmr_name__")):
                return pkgutil.resolve_name, (f"__main__:{name}",)
            return super().reducer_override(obj)

    Pickler(file := io.BytesIO(), protocol=5).dump(value)
    return file.getvalue()


def to_text(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def fingerprint(item: str) -> int:
    """Tells the caller which item has failed, since the cache leaves gaps in a chunk."""
    return binascii.crc32(item.encode())


def describe(error: BaseException, secrets: list[str]) -> dict[str, Any]:
    import traceback

    inner = error.__cause__ if isinstance(error, Problem) and error.__cause__ else error
    frames = inner.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    report = {"traceback": "".join(traceback.format_exception(type(inner), inner, frames))[-20000:]}
    if isinstance(error, Problem):
        return {**report, "text": error.args[0], "cure": error.args[1]}
    try:
        data = dump(error)
        # The engine masks secrets in a log, but cannot see into a pickle.
        has_secret = any(value in data for name in secrets if (value := os.getenvb(name.encode())))
        if len(data) <= INLINE_BYTES_MAX // 16 and not has_secret:
            report["pickle"] = to_text(data)
    except Exception:
        pass
    return report


def explain(error: Exception) -> Exception:
    """A `Problem` in place of `error`, if that comes of running on another machine."""
    if isinstance(error, ModuleNotFoundError):
        cure = 'install it there, or list it in environment={"pip": "requirements.txt"}'
        problem = Problem(f"{sys.executable} has no module {error.name!r}", cure)
    elif isinstance(error, FileNotFoundError) and "/_hetmr/modules/" in str(error.filename):
        cure = (
            "only a package's files of up to 1 MiB are sent with it; list this one in `inputs`, "
            "and open it by its path from the current folder"
        )
        problem = Problem(f"{os.path.basename(error.filename)} is not beside its module", cure)
    else:
        return error
    problem.__cause__ = error
    return problem


class Copies:
    """Imports the caller's modules from their copies in `folder`, whatever is put on `sys.path`.

    On a machine that has the original, `__file__` names that, since people keep data and write
    results beside their modules.
    """

    def __init__(self, folder: str, originals: dict[str, str]) -> None:
        self.folder, self.originals = folder, originals
        self.names = {path.partition("/")[0].removesuffix(".py") for path in originals}

    def find_spec(self, name: str, path: Any, target: Any = None) -> machinery.ModuleSpec | None:
        if name.partition(".")[0] not in self.names:
            return None
        spec = machinery.PathFinder.find_spec(name, path or [self.folder])
        if spec and spec.origin:
            original = self.originals.get(os.path.relpath(spec.origin, self.folder), "")
            if original.endswith(".py") and os.path.isfile(original):
                spec.origin = original
        return spec


def not_on_a_node(name: str) -> Any:
    raise AttributeError(
        f"inside a mapped function, hetmr has only `seed` and `checkpoint`, and no `{name}`; "
        "maps cannot be nested"
    )


class Worker:
    def __init__(self, folder: str, task: types.ModuleType) -> None:
        self.folder, self.task = folder, task
        self.function: Callable[..., Any] | None = None
        with open(os.path.join(folder, "_hetmr", "call.json")) as file:
            self.settings = json.load(file)
        self.shared: list[Any] = []

    def start(self) -> Callable[..., Any]:
        here = "{}.{}".format(*sys.version_info)
        # Unpickling another version's code can crash the interpreter.
        if here != (wanted := self.settings["python"]):
            raise Problem(
                f"{sys.executable} is Python {here}, and the function is from Python {wanted}",
                f"put python{wanted} on that node's PATH, name it in HETMR_PYTHON under the node's "
                'env, or pass environment={"pip": "requirements.txt"}',
            )
        with open(os.path.join(self.folder, "_hetmr", "call.pkl"), "rb") as file:
            function, init, self.shared = Unpickler(file, []).load()
        # So that `multiprocessing` finds the script's functions by their names.
        for own in (it for it in (function, init) if getattr(it, "__module__", "") == "__main__"):
            names = {**getattr(own, "__globals__", {}), getattr(own, "__name__", ""): own}
            vars(sys.modules["__main__"]).update(names)
        for value in self.shared:
            if type(value).__name__ == "ndarray":
                value.flags.writeable = False
        if init is None:
            return function  # type: ignore[no-any-return]
        state = init()
        return lambda *arguments: function(state, *arguments)

    def arguments(self, item: str) -> Any:
        if item.startswith("["):
            return parse(item)[0]
        if self.settings["has_files"]:
            with open(os.path.join(self.folder, item), "rb") as file:
                return Unpickler(file, self.shared).load()
        return Unpickler(
            io.BytesIO(binascii.a2b_base64(item.rpartition(" ")[2])), self.shared
        ).load()

    def encode(self, value: Any, item: str, request: dict[str, Any], seed: int) -> Any:
        kind = type(value)
        if (
            value is None
            or kind is bool
            or (kind is int and -(1 << 63) <= value < 1 << 63)
            or (kind is float and value - value == 0)
            or (kind is str and len(value) <= PLAIN_CHARS_MAX and value.isascii())
        ):
            return value
        try:
            data = dump(value)
        except Exception as error:
            cure = "return plain data, such as numbers, arrays or the path of a file"
            raise Problem(f"its result cannot be pickled ({error})", cure) from error
        if len(data) <= INLINE_BYTES_MAX // max(16, len(request["items"])):
            return {"pickle": to_text(data)}
        import hashlib

        # No two calls may write one name, and a cached call's must not depend on its position.
        name = hashlib.sha256(f"{item} {seed} {request.get('start')}".encode()).hexdigest()[:32]
        with open(os.path.join(request["out"], name + ".pkl"), "wb") as file:
            file.write(data)
        return {"file": name + ".pkl"}

    def answer(self, request: dict[str, Any]) -> Any:
        items = request["items"]
        records: list[dict[str, Any]] = []
        seeds = request.get("seeds") or [
            (request["seed"] + at * SEED_STEP) % (1 << 31) for at in range(len(items))
        ]
        for item, seed in zip(items, seeds):
            try:
                self.task._seed = seed  # type: ignore[attr-defined]
                if self.function is None:
                    self.function = self.start()
                value = self.encode(self.function(*self.arguments(item)), item, request, seed)
            except Exception as error:
                error = explain(error)
                report = {**describe(error, self.settings["secrets"]), "item": fingerprint(item)}
                is_own = self.function is not None and not isinstance(error, Problem)
                if not (is_own and self.settings["returns_errors"]):
                    # The engine quotes the last lines of standard error.
                    print(f"\n{FAILURE_MARK}{json.dumps(report)}", flush=True)
                    summary = "; ".join(error.args) if isinstance(error, Problem) else ""
                    print(report["traceback"] + summary, file=sys.stderr, flush=True)
                    reason = summary or f"{type(error).__name__}: {error}"
                    return {"hetmr_error": f"{reason} (given {item:.60})"}
                value = {"raised": report}
            records.append({"value": value})
        return records


def main() -> None:
    folder = os.environ["HETMR_INPUTS"]
    own = os.path.join(folder, "_hetmr")
    task = types.ModuleType("hetmr")
    with open(os.path.join(own, "task.py")) as file:
        exec(file.read(), task.__dict__)
    vars(task)["__getattr__"] = not_on_a_node
    sys.modules["hetmr"] = sys.modules["hetmr._task"] = task
    sys.modules["_hetmr_worker"] = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    callers = os.environ.get("HETMR_MAP_CWD", "")
    if os.path.isdir(callers) and os.path.samefile(".", folder):
        os.chdir(callers)
    # The function and its children must not read requests, nor write answers.
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    answers = os.fdopen(int(os.environ["HETMR_RESULT_FD"]), "w")
    os.set_inheritable(answers.fileno(), False)
    worker = Worker(folder, task)
    sys.path[0] = os.path.join(own, "modules")
    sys.meta_path.insert(0, Copies(sys.path[0], worker.settings["originals"]))
    for line in requests:
        answers.write(json.dumps(worker.answer(parse(line.decode())[0])) + "\n")
        answers.flush()


if __name__ == "__main__":
    main()
