"""What a command is busy with, once it has taken a while.

A terminal gets one line that is redrawn, and is gone afterwards. A log gets a line now and then, and only of news.
Rich's live display would take longer to load than most commands take to run.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from time import monotonic

from unspool.model.inert import inert
from unspool.model.progress import listener

_QUIET = 1.0  # seconds before a terminal shows anything
_REDRAW = 0.1
_BETWEEN_LOG_LINES = 5.0
_ERASE = "\r\x1b[K"

_terminal = threading.RLock()
_lines: list[_Line] = []


@contextmanager
def progress(what: str) -> Iterator[Callable[[str], None]]:
    """Show `what` during the block. It gives a function for news, and `counting` reports to that too."""
    line = _Line(what)
    token = listener.set(line.update)
    _lines.append(line)
    try:
        if line.is_on_a_terminal:
            threading.Thread(target=line.keep_drawn, daemon=True).start()
        yield line.update
    finally:
        with aside():
            line.ended.set()
            _lines.remove(line)
        listener.reset(token)


@contextmanager
def tally(what: str) -> Iterator[Callable[[object], None]]:
    """As `progress`, for jobs that run side by side. It gives a function that takes each one's result."""
    done = count(1)
    with progress(what) as tell:
        yield lambda _: tell(f"{what}: {next(done):,} done")


@contextmanager
def aside() -> Iterator[None]:
    """The terminal is free during the block, for a message or a question."""
    with _terminal:
        for line in _lines:
            line.erase()
        asked = monotonic()
        yield
        for line in _lines:  # the time that a person took to answer is not the work's
            line.began += monotonic() - asked


class _Line:
    def __init__(self, text: str) -> None:
        self.began, self.ended = monotonic(), threading.Event()
        self.is_on_a_terminal = _is_in_front()
        self._text, self._logged, self._is_drawn = text, self.began, False

    def update(self, text: str) -> None:
        self._text = text
        if not self.is_on_a_terminal and sys.stderr and monotonic() - self._logged >= _BETWEEN_LOG_LINES:
            self._logged = monotonic()
            print(self._shown(), file=sys.stderr, flush=True)

    def keep_drawn(self) -> None:
        while not self.ended.wait(_REDRAW):
            with _terminal, suppress(OSError):
                if (seconds := monotonic() - self.began) >= _QUIET and not self.ended.is_set():
                    # A line that wraps could not be erased.
                    clock, width = f" ({seconds:.0f} s)", os.get_terminal_size(2).columns or 80
                    self._is_drawn = True
                    _write(f"{_ERASE}{self._shown()[: width - len(clock) - 1]}{clock}\r")

    def erase(self) -> None:
        if self._is_drawn:
            self._is_drawn = False
            with suppress(OSError):
                _write(_ERASE)

    def _shown(self) -> str:
        return f"unspool: {' '.join(inert(self._text).split())}"


def _is_in_front() -> bool:
    """A job in the background must not draw over the shell's prompt."""
    if not (sys.stderr and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        return False
    try:
        return os.tcgetpgrp(2) == os.getpgrp()
    except OSError:
        return False


def _write(text: str) -> None:
    """Past `sys.stderr`, whose lock a forked child could inherit while it is held."""
    os.write(2, text.encode(errors="replace"))
