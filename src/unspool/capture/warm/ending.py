"""A fork's quick end. Taking the interpreter apart would touch, and so copy, most of its memory."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

_RETURN = compile("", "", "exec").co_code[-2]  # the instruction with which a module's code ends
_exit = os._exit


class Ending:
    """Make it before anything else registers with `atexit`, so that it comes last, when the verdict is in."""

    def __init__(self) -> None:
        self._main: FrameType | None = None
        self._shared: Iterable[str] = ()
        atexit.register(self._end)

    def watch(self, shared: Iterable[str]) -> None:
        """In the fork, before the program starts. `shared` names the modules that were imported ahead."""
        self._shared = shared
        if sys.getprofile() is None:
            sys.setprofile(self._find_main)

    def _find_main(self, frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_globals is vars(sys.modules["__main__"]):
            self._main = frame
            sys.setprofile(None)

    def _end(self) -> None:
        """Only Python knows the exit status, unless the program has run to its end."""
        if self._main and self._main.f_code.co_code[self._main.f_lasti] == _RETURN:
            for stream in (sys.stdout, sys.stderr, sys.__stdout__):
                if stream and not getattr(stream, "closed", False):
                    stream.flush()
            _exit(0)
        for name in self._shared:
            sys.modules.pop(name, None)
