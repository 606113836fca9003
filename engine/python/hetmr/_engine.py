"""Starts the `hetmr` command, and reads its events."""

from __future__ import annotations

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Generator, Sequence
from typing import Any

from ._errors import Error, PlanError
from ._progress import Progress, printable

Event = dict[str, Any]
EVENTS_VERSION = 1
_OWN_FOLDER = os.path.dirname(os.path.realpath(sys.executable))
_said: set[str] = set()


def binary() -> str:
    """The command that was installed with this package, whether or not it is on PATH."""
    if named := os.environ.get("HETMR_BINARY"):
        return named
    folder = os.path.dirname(os.path.abspath(__file__))
    while folder != (folder := os.path.dirname(folder)):
        if os.path.isfile(path := os.path.join(folder, "bin", "hetmr")):
            return path
    raise Error("the `hetmr` command is missing; install the wheel again, or set HETMR_BINARY")


def output(*arguments: str) -> str:
    """What a command that runs nothing prints."""
    done = subprocess.run([binary(), *arguments], capture_output=True, encoding="utf-8")
    if done.returncode != 0:
        raise PlanError(done.stderr.strip().removeprefix("error: "))
    return done.stdout


def events(
    arguments: Sequence[str], progress: bool | None, answers: bool = False
) -> Generator[Event, None, None]:
    """The events of a run, of which the last is its summary. Closing this stops the run."""
    bar = Progress(progress)
    command = [binary(), *arguments, "--events", "--attached"]
    with tempfile.TemporaryFile() as errors:
        # In a session of its own, Ctrl-C reaches it once, from here.
        engine = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
            # So that uv can make an `environment` from this Python.
            env={**os.environ, "PATH": os.pathsep.join([*os.get_exec_path(), _OWN_FOLDER])},
        )
        assert engine.stdout is not None
        last: Event = {}
        folder = None
        try:
            for line in engine.stdout:
                if not answers and b'"event":"answer"' in line[:40]:
                    continue
                if not line.endswith(b"\n"):
                    break
                last = json.loads(line)
                if last["version"] != EVENTS_VERSION:
                    raise Error(f"{command[0]} is newer than this package")
                _show(last, bar)
                folder = last["dir"] if last["event"] == "started" else folder
                if last["event"] not in ("summary", "error"):
                    yield last
            engine.wait()
        except KeyboardInterrupt:
            if folder:
                bar.print(f"hetmr: stopping; to continue, run `hetmr resume {shlex.quote(folder)}`")
            raise
        finally:
            bar.close()
            _end(engine)
        errors.seek(0)
        said = errors.read().decode(errors="replace").strip()
    if last.get("event") == "error":
        raise PlanError(printable(last["text"]))
    if last.get("event") != "summary":
        kind = PlanError if engine.returncode == 2 else Error
        raise kind(f"hetmr ended with status {engine.returncode}: {said}")
    for remark in said.splitlines():
        if not remark.startswith("error: "):
            print(remark, file=sys.stderr)
    yield last


def _show(event: Event, bar: Progress) -> None:
    if event["event"] == "progress":
        bar.update(event)
    elif event["event"] in ("notice", "changed", "join_command"):
        # A machine's lack of a GPU is worth one line, not one for each map.
        if event["text"] in _said:
            return
        _said.update([event["text"]] * ("runs on its CPUs alone" in event["text"]))
        bar.print(f"hetmr: {event['text']}")
    elif event["event"] == "agent_failed":
        bar.print(f"hetmr: {event['agent']} failed: {event['reason']}")


def _end(engine: subprocess.Popen[bytes]) -> None:
    """Returns when the engine has ended. A second Ctrl-C does not wait for `grace`."""
    try:
        engine.send_signal(signal.SIGINT)
        engine.communicate()
    finally:
        engine.kill()
        engine.wait()
