"""A job's progress, in a terminal or a notebook."""

import html
import shutil
import sys
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

from ._errors import warn

BAR = 24


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


class Display:
    """The extension calls these methods, on the thread that started the job."""

    def __init__(self, is_wanted: bool | None) -> None:
        self._is_notebook = in_notebook()
        is_watched = self._is_notebook or (sys.stderr is not None and sys.stderr.isatty())
        self._is_shown = is_watched if is_wanted is None else is_wanted
        self._first: tuple[float, int] | None = None
        self._handle: Any = None
        self._width = 0
        self.warned: list[str] = []

    def warn(self, text: str) -> None:
        self.warned.append(text)
        self._erase()
        warn(text)

    def say(self, text: str) -> None:
        if self._is_shown:
            self._erase()
            self._write(text + "\n")

    def advance(self, done: int, total: int | None, detail: str) -> None:
        if not self._is_shown:
            return
        started, before = self._first = self._first or (time.monotonic(), done)
        text = f"{done:,}/{total:,} {detail}" if total else f"{done:,} {detail}"
        if total and before < done < total:
            text += (
                f"  {timedelta(seconds=round((time.monotonic() - started) * (total - done) / (done - before)))} left"
            )
        if self._is_notebook:
            share = f' value="{done}" max="{total}"' if total else ""
            self._publish(f"<progress{share}></progress> {html.escape(text)}")
        else:
            filled = min(BAR * done // total, BAR) if total else 0
            line = (f"{'█' * filled:░<{BAR}} {text}" if total else text)[: shutil.get_terminal_size().columns - 1]
            self._write(f"\r{line:{self._width}}")
            self._width = len(line)

    def end(self) -> None:
        self._erase()
        if self._handle is not None:
            self._publish("")
        self._first = self._handle = None

    def _write(self, text: str) -> None:
        """If the stream is closed or full, the job goes on."""
        with suppress(OSError, ValueError):
            print(text, end="", file=sys.stdout if self._is_notebook else sys.stderr, flush=True)

    def _erase(self) -> None:
        if self._width:
            self._write(f"\r{'':{self._width}}\r")
            self._width = 0

    def _publish(self, markup: str) -> None:
        from IPython.display import display

        if self._handle is None:
            self._handle = display({"text/html": markup, "text/plain": ""}, raw=True, display_id=True)
        else:
            self._handle.update({"text/html": markup, "text/plain": ""}, raw=True)
