"""`map` and `as_completed`."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, TypeVar

from . import _engine, _values
from ._errors import PlanError, WorkerError
from ._progress import printable
from ._project import Project
from ._run import Run, StrPath, flags

T = TypeVar("T")
CHUNK_MAX = 2000
FAILURES_MAX = 1_000_000


def map(function: Callable[..., T], *iterables: Iterable[Any], **keywords: Any) -> list[T]:
    """Calls `function` with the items of `iterables`, on every GPU and core, and lists the results.

    The keywords are those of `as_completed`.
    """
    with closing(_results(function, iterables, False, **keywords)) as results:
        values = dict(results)
    return [values[index] for index in range(len(values))]


def as_completed(
    function: Callable[..., T], *iterables: Iterable[Any], **keywords: Any
) -> Generator[tuple[int, T], None, None]:
    """Like `map`, but yields each call's index and result as it comes. Closing it stops the run.

    init: called once in each worker; its result is then `function`'s first argument.
    chunksize: how many calls make one segment.
    errors: "raise" stops at the first exception, and "return" puts each in its result's place.
    cache: reuses the results of earlier runs of the same function with the same arguments.
    nodes: a list of nodes, or a YAML file that has one.
    out, fresh: as for `hetmr run`.
    progress: whether to draw a bar; by default, in a terminal or a notebook.

    Any other keyword is a key of the plan or its problem, such as `resources` or `timeout`.
    """
    return _results(function, iterables, True, **keywords)


def _results(
    function: Callable[..., Any],
    iterables: tuple[Iterable[Any], ...],
    is_eager: bool,
    /,
    *,
    init: Callable[[], Any] | None = None,
    chunksize: int = 1,
    errors: Literal["raise", "return"] = "raise",
    out: StrPath | None = None,
    fresh: bool = False,
    progress: bool | None = None,
    **keys: Any,
) -> Generator[tuple[int, Any], None, None]:
    if not iterables or not callable(function):
        raise TypeError("map takes a function and at least one iterable")
    if errors not in ("raise", "return"):
        raise ValueError(f'errors is {errors!r}, and must be "raise" or "return"')
    if not 1 <= chunksize <= CHUNK_MAX:
        raise ValueError(f"chunksize is {chunksize}, and must be from 1 to {CHUNK_MAX}")
    if not (calls := list(zip(*iterables))):
        return
    cache = bool(keys.get("cache"))
    if errors == "return":
        keys.setdefault("max_failures", FAILURES_MAX)
        # An exception must not be cached, so it fails its segment, which must then be its own.
        chunksize = 1 if cache else chunksize
    name = getattr(function, "__name__", "")
    with tempfile.TemporaryDirectory(prefix="hetmr-") as folder:
        project = Project(Path(folder), calls, keys)
        project.write_call(function, init, errors == "return" and not cache)
        plan = project.write_plan(name if name.isidentifier() else "map", chunksize)
        command = ["run", *plan, *flags(out, fresh)]
        try:
            with closing(_engine.events(command, progress, is_eager)) as events:
                yield from _Reader(project, chunksize, errors == "raise").read(events)
        except PlanError as error:
            raise project.reword(error) from None


class _Reader:
    """Turns the events of a map's run into results."""

    def __init__(self, project: Project, chunksize: int, raises: bool) -> None:
        self.project, self.chunksize, self.raises = project, chunksize, raises
        self.order = project.order or range(len(project.calls))
        self.path = Path()
        self.given: set[int] = set()
        #: The failure of each item's segment, by the item's number.
        self.failed: dict[int, dict[str, Any]] = {}

    def read(self, events: Iterable[_engine.Event]) -> Generator[tuple[int, Any], None, None]:
        for event in events:
            if event["event"] == "started":
                self.path = Path(event["dir"]).absolute()
                if self.project.order is not None:
                    (self.path / _values.ORDER).write_text(json.dumps(self.project.order))
            elif event["event"] == "answer":
                for _, number, value in event.get("rows", []):
                    yield self._result(number, value)
                for entry in event.get("entries", []):
                    for number, record in enumerate(entry["records"], entry["item"]):
                        yield self._result(number, record["value"])
            elif event["event"] == "segment_failed":
                first = event["failure"]["item_number"]
                numbers = range(first, min(first + self.chunksize, len(self.order)))
                self.failed.update((number, event["failure"]) for number in numbers)
        run = Run(event["summary"])
        if self.failed and self.raises:
            raise self._failure(next(iter(self.failed.values())), run)
        run._check()
        numbers_left = (it for it in range(len(self.order)) if it not in self.failed)
        if len(self.given) + len(self.failed) < len(self.order):
            for number, record in zip(numbers_left, _values.collected(self.path)):
                if number not in self.given:
                    yield self._result(number, record["value"])
        for number, failure in self.failed.items():
            yield self.order[number], self._failure(failure, run)

    def _result(self, number: int, encoded: Any) -> tuple[int, Any]:
        self.given.add(number)
        index = self.order[number]
        value = _values.decode(encoded, self.path, self.project.context.load)
        if isinstance(value, _values.Raised):
            value = self._exception(value, self.project.label(index))
        return index, value

    def _exception(self, raised: _values.Raised, where: str) -> BaseException:
        context = self.project.context
        traceback = context.restore_sources(raised.report["traceback"])
        return raised.exception(printable(where), printable(traceback), context.load)

    def _failure(self, failure: dict[str, Any], run: Run) -> BaseException:
        raised = _values.failure(self.path, failure.get("log"))
        number = failure["item_number"]
        number = self.project.find(number, raised.report["item"]) if raised else number
        where = self.project.label(self.order[number])
        if not raised and self.chunksize > 1:
            where += " or another of its chunk"
        where += f" on {failure['agent']} of node {failure['node']}"
        if raised:
            error = self._exception(raised, where)
        else:
            cure = "`hetmr logs --failed` shows what it printed"
            if "SIGKILL" in failure["reason"]:
                cure = (
                    'to run fewer at once, pass resources={"memory": "8GB"} with what a call needs'
                )
            elif "signal" in failure["reason"]:
                cure = 'to see where, pass env={"PYTHONFAULTHANDLER": "1"}'
            elif "timed out" in failure["reason"]:
                cure = "raise `timeout`"
            said = failure["last_words"].strip()
            text = f"the worker for {where} failed: {failure['reason']}; {cure}\n{said}"
            error = WorkerError(printable(text.strip()))
        if isinstance(error, WorkerError):
            error.run = run
        return error
