"""The supervisor's side of a checkpoint: a paused process, of which one copy at a time goes on."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import IO, cast

from unspool.capture.rewind.channel import Channel, Message
from unspool.experiments.attempt import Attempt


class Copy:
    """What `Popen` is for a child. It is the checkpoint's child, so that is who says how it ended.

    It dies when its lifeline is closed, which the kernel does for us if we are killed.
    """

    def __init__(self, checkpoint: Channel, order: Message, descriptors: Mapping[str, int], *, apart: bool) -> None:
        """One that is `apart` has a session of its own: Ctrl-C does not reach it, and its children die with it."""
        self.returncode: int | None = None
        self.stdout: IO[bytes] | None = None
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

    def within(self, attempt: Attempt) -> Attempt:
        return replace(attempt, process=cast("subprocess.Popen[bytes]", self))

    def poll(self) -> int | None:
        if self.returncode is None and self._checkpoint.has_news:
            return self.wait()
        return self.returncode

    def wait(self) -> int:
        if self.returncode is None:
            self.returncode = self._hear().get("status", -signal.SIGKILL) if self.exists else -signal.SIGKILL
        return self.returncode

    def send_signal(self, number: int) -> None:
        if self._pid and self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def kill(self) -> None:
        self._lifeline.close()

    def close(self) -> None:
        """Afterwards it is gone, and the checkpoint can make another."""
        self.kill()
        self.channel.socket.close()
        if self.stdout:
            self.stdout.close()
        if self._pid:
            self.wait()

    def _hear(self) -> Message:
        return (self._checkpoint.socket.fileno() >= 0 and self._checkpoint.receive()) or {}
