"""Reads what workers have answered. `_worker.py` writes it."""

from __future__ import annotations

import base64
import io
import json
import pickle
from pathlib import Path
from typing import IO, Any, Callable

from ._errors import Error, RemoteError, WorkerError
from ._worker import FAILURE_MARK

#: In a run's directory: the index of each item, where their order is not that of the calls.
ORDER = "order.json"
Load = Callable[[IO[bytes]], Any]


class Raised:
    """A call's exception, as a worker has described it."""

    def __init__(self, report: dict[str, Any]) -> None:
        self.report = report

    def exception(
        self, where: str, traceback: str | None = None, load: Load = pickle.load
    ) -> BaseException:
        trace = f"{where}\n\n{traceback or self.report['traceback']}".rstrip()
        if self.report.get("cure"):
            message = f"{where}: {self.report['text']}; {self.report['cure']}"
            error: BaseException = WorkerError(message)
        else:
            try:
                error = load(io.BytesIO(base64.b64decode(self.report["pickle"])))
            except Exception:
                return RemoteError(trace)
        error.__cause__ = RemoteError(trace)
        return error


def decode(value: Any, run: Path, load: Load = pickle.load) -> Any:
    if not isinstance(value, dict):
        return value
    if "pickle" in value:
        return load(io.BytesIO(base64.b64decode(value["pickle"])))
    if "file" in value:
        with open(run / "outputs" / Path(value["file"]).name, "rb") as file:
            return load(file)
    return Raised(value["raised"])


def collected(run: Path) -> list[dict[str, Any]]:
    """A record of each call that has answered, in the order of the items."""
    lines = (run / "outputs" / "value.jsonl").read_bytes().rstrip()
    records: list[dict[str, Any]] = json.loads(b"[" + lines.replace(b"\n", b",") + b"]")
    return records


def failure(run: Path, log: str | None) -> Raised | None:
    """The exception with which a segment last failed, if it did so by one."""
    text = (run / log).read_text(errors="replace") if log else ""
    _, mark, rest = text.rpartition("[hetmr: attempt ")[2].rpartition(FAILURE_MARK)
    try:
        return Raised(json.loads(rest.partition("\n")[0])) if mark else None
    except ValueError:
        return None


def read(run: Path) -> list[Any]:
    if (
        not (run / "inputs.json").is_file()
        or "_hetmr/call.pkl" not in (run / "inputs.json").read_text()
    ):
        raise Error(f"{run} was not made by hetmr.map; use its `result` or `table()`")
    if json.loads((run / "result.json").read_text()).get("failed"):
        raise Error(f"some calls of {run} have failed; `hetmr logs --failed` shows them")
    try:
        values = [decode(record["value"], run) for record in collected(run)]
    except (AttributeError, ImportError) as error:
        cure = "define or import the classes that the function returned, and call values() again"
        raise Error(f"the values of {run} cannot be unpickled: {error}; {cure}") from error
    if (run / ORDER).is_file():
        order = json.loads((run / ORDER).read_text())
        values = [values[at] for at in sorted(range(len(order)), key=order.__getitem__)]
    return [
        it.exception(f"item {index}") if isinstance(it, Raised) else it
        for index, it in enumerate(values)
    ]
