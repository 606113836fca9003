"""The exceptions of this package."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._run import Run


class Error(Exception):
    """The base of hetmr's own exceptions."""


class PlanError(Error):
    """The plan, a keyword or an input is wrong, and nothing has run."""


class RunError(Error):
    """A run has failed, was stopped, or did not give the expected result. `run` is that run."""

    def __init__(self, message: str, run: Run | None = None) -> None:
        super().__init__(message)
        self.run = run


class WorkerError(RunError):
    """A call gave neither a value nor an exception, as when its process is killed."""


class RemoteError(Error):
    """The `__cause__` of an exception from a mapped function: its item, node and traceback.

    It also stands in for an exception that cannot be pickled.
    """
