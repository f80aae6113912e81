"""The supervisor's side of a checkpoint: a paused process, of which one copy at a time goes on."""

from __future__ import annotations

import os
import signal
import socket
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, Protocol

from unspool.capture.rewind.channel import Channel, Message
from unspool.experiments.attempt import Attempt
from unspool.experiments.explain import Replayed


class StandIn(Protocol):
    """For the process of an `Attempt`."""

    def wait(self) -> int: ...
    def send_signal(self, number: int) -> None: ...


def finish(attempt: Attempt, process: StandIn) -> Replayed:
    """As `Attempt.finish`, without the output, where another process than the one that we started runs the program."""
    unpiped: Any = SimpleNamespace(stdout=None, wait=process.wait, send_signal=process.send_signal)
    return replace(attempt, process=unpiped).finish()


class Copy:
    """It is the checkpoint's child, so that is who says how it ended.

    It dies when its lifeline is closed, which the kernel does for us if we are killed.
    """

    def __init__(self, checkpoint: Channel, order: Message, descriptors: Mapping[str, int], *, apart: bool) -> None:
        """One that is `apart` has a session of its own: Ctrl-C does not reach it, and its children die with it."""
        self._status: int | None = None
        self._checkpoint, self._pid, self._is_answered = checkpoint, 0, False
        ours, theirs = socket.socketpair()
        self.channel, self._lifeline = Channel(ours), ExitStack()
        held, cut = os.pipe()
        for end in (held, cut):  # the signal goes only to a pipe that still has a reader
            self._lifeline.callback(os.close, end)
        with theirs:
            checkpoint.send(order | {"apart": apart}, {"channel": theirs.fileno(), "lifeline": held, **descriptors})

    @property
    def exists(self) -> bool:
        """Waits for the checkpoint's answer. False if the copy would not have been exact."""
        if not self._is_answered:
            self._pid, self._is_answered = self._hear().get("pid") or 0, True
        return bool(self._pid)

    @property
    def has_ended(self) -> bool:
        return self._status is not None or self._checkpoint.has_news()

    def wait(self) -> int:
        if self._status is None:
            self._status = self._hear().get("status", -signal.SIGKILL) if self.exists else -signal.SIGKILL
        return self._status

    def send_signal(self, number: int) -> None:
        if self._pid and self._status is None:
            with suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def kill(self) -> None:
        self._lifeline.close()

    def close(self) -> None:
        """Afterwards it is gone, and the checkpoint can make another."""
        self.kill()
        self.channel.socket.close()
        if self._pid:
            self.wait()

    def _hear(self) -> Message:
        return (self._checkpoint.socket.fileno() >= 0 and self._checkpoint.receive()) or {}
