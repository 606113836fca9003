"""A progress bar for a terminal or a notebook."""

from __future__ import annotations

import os
import sys
from typing import Any

BAR_COLUMNS = 20


def printable(text: str) -> str:
    """Text from users' programs, which must not steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class Progress:
    """With `wanted` at None, it is drawn only where someone can see it."""

    def __init__(self, wanted: bool | None) -> None:
        self.in_notebook = wanted is not False and _is_notebook()
        is_terminal = sys.stderr is not None and sys.stderr.isatty()
        self.in_terminal = not self.in_notebook and (is_terminal if wanted is None else wanted)
        self.is_drawn = False
        self.display: Any = None

    def update(self, event: dict[str, Any]) -> None:
        done, total = event["segments_done"], max(event["segments"], 1)
        words = [f"{done}/{total}"]
        if event["left_seconds"] is not None:
            words.append(f"about {_duration(event['left_seconds'])} left")
        words += [f"{it['name']}: {it['note']}" for it in event["agents"] if it["note"]][:1]
        text = printable(", ".join(words))
        if self.in_notebook:
            self._display(text, done, total)
        elif self.in_terminal:
            filled = BAR_COLUMNS * done // total
            line = f"[{'#' * filled:<{BAR_COLUMNS}}] {text}"
            width = os.get_terminal_size(2).columns if os.isatty(2) else 0
            print(f"\r{line[: (width or 80) - 1]}\x1b[K", end="", file=sys.stderr, flush=True)
            self.is_drawn = True

    def _display(self, text: str, done: int, total: int) -> None:
        import html

        page = f'<progress value="{done}" max="{total}"></progress> {html.escape(text)}'
        data = {"text/html": page, "text/plain": text}
        if self.display is None:
            self.display = sys.modules["IPython.display"].display(data, raw=True, display_id=True)
        else:
            self.display.update(data, raw=True)

    def print(self, text: str) -> None:
        self._erase()
        print(printable(text), file=sys.stderr, flush=True)

    def close(self) -> None:
        self._erase()
        if self.display is not None:
            self.display.update({"text/html": "", "text/plain": ""}, raw=True)

    def _erase(self) -> None:
        if self.is_drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self.is_drawn = False
