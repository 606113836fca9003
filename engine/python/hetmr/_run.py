"""Running a plan, and reading a run."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from . import _engine, _values
from ._errors import RunError
from ._progress import printable

if TYPE_CHECKING:
    import pandas

StrPath = Union[str, "os.PathLike[str]"]


class Run:
    """A stored run. `summary` is what `hetmr show --json` prints."""

    def __init__(self, summary: dict[str, Any]) -> None:
        self.summary = summary
        self.path = Path(summary["run_dir"]).resolve()
        self.status: str = summary["status"]
        self.result: dict[str, Any] | None = summary["result"]

    def __repr__(self) -> str:
        return f"<hetmr.Run {str(self.path)!r}, {self.status}>"

    def rows(self, stage: str | None = None, times: bool = False) -> list[dict[str, Any]]:
        """The rows so far of the plan's `table`. `times` adds each item's seconds and device."""
        options = [f"--stage={stage}"] * (stage is not None) + ["--times"] * times
        lines = _engine.output("table", str(self.path), "--format=jsonl", *options)
        return [json.loads(line) for line in lines.split("\n") if line]

    def table(self, stage: str | None = None, times: bool = False) -> pandas.DataFrame:
        """The same as a pandas DataFrame."""
        import pandas

        rows = self.rows(stage, times)
        table = pandas.DataFrame(rows)
        # Beside a missing value or a fraction, pandas makes floats of integers.
        for name in table.select_dtypes("float"):
            values = [row.get(name) for row in rows]
            if any(isinstance(it, int) and abs(it) > 1 << 53 for it in values):
                table[name] = pandas.Series(values, dtype=object)
        return table

    def values(self) -> list[Any]:
        """What the `map` that made this run returned.

        This unpickles the run's files, which can run any code. Use it only on a run that you trust.
        """
        if self.result is None:
            raise RunError(f"{self.path} has no values yet: it is {self.status}", self)
        return _values.read(self.path)

    def _check(self) -> Run:
        problems = [self.summary["reason"]] if self.status != "complete" else []
        if problems := problems + self.summary["mismatches"]:
            raise RunError(printable(f"{self.path}: {'; '.join(problems)}"), self)
        return self


def to_yaml(value: Any) -> str:
    """JSON is YAML, but for the way in which it escapes characters beyond 16 bits."""

    def plain(other: Any) -> Any:
        if isinstance(other, os.PathLike):
            return os.fspath(other)
        if isinstance(other, range):
            return list(other)
        if isinstance(other, (set, frozenset)):
            return sorted(other)
        if isinstance(other, Mapping):
            return dict(other)
        if hasattr(other, "tolist"):
            return other.tolist()
        raise TypeError(f"a plan cannot hold a {type(other).__name__}")

    return json.dumps(value, default=plain, ensure_ascii=False)


def flags(out: StrPath | None, fresh: bool, resume: bool = False) -> list[str]:
    named = [] if out is None else [f"--out={os.fspath(out)}"]
    return named + ["--fresh"] * fresh + ["--resume"] * resume


def run(
    plan: StrPath | Mapping[str, Any],
    *,
    set: Mapping[str, Any] | None = None,
    out: StrPath | None = None,
    resume: bool = False,
    fresh: bool = False,
    progress: bool | None = None,
) -> Run:
    """Runs a plan's file, or a plan as a dict, whose paths start at the current folder.

    The keywords are the options of `hetmr run`. Raises RunError unless the run completes with the
    expected result.
    """
    options = flags(out, fresh, resume)
    options += [f"--set={key}={to_yaml(value)}" for key, value in (set or {}).items()]
    with tempfile.TemporaryDirectory(prefix="hetmr-") as folder:
        if isinstance(plan, Mapping):
            text = to_yaml({**plan, "base": os.path.abspath(plan.get("base", "."))})
            plan = Path(folder, "plan.yaml")
            plan.write_text(text, encoding="utf-8")
        events = _engine.events(["run", os.path.abspath(plan), *options], progress)
        try:
            for event in events:
                pass
        finally:
            events.close()
    return Run(event["summary"])._check()


def load(path: StrPath) -> Run:
    """Opens a run by its directory or name. It runs and unpickles nothing."""
    return Run(json.loads(_engine.output("show", "--json", "--", os.fspath(path))))
