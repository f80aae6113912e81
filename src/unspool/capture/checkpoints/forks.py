"""A fork pauses as it is about to go live. Each later copy takes the prefix along into a branch of its own."""

from __future__ import annotations

import atexit
import gc
import posix
import socket
from collections.abc import Iterable
from itertools import chain
from typing import Any

from unspool.capture.checkpoints import Inexact
from unspool.capture.checkpoints.checkpointer import Checkpointer
from unspool.capture.rewind.channel import Channel
from unspool.engine.session import Session
from unspool.store import frames
from unspool.store.frames import Frame
from unspool.store.journal import Journal
from unspool.store.keys import keyring
from unspool.store.reader import RunFile


def install(session: Session, job: dict[str, Any]) -> None:
    assert session.fork
    if posix.getppid() == job["supervisor"]:  # what a wrapper does after Python has ended is part of each branch
        session.fork.before_live = _ForkPoint(session, job).pause


class _ForkPoint:
    def __init__(self, session: Session, job: dict[str, Any]) -> None:
        assert isinstance(session.journal, Journal)
        self._session, self._journal, self._writer = session, session.journal, session.journal.writer
        self._start: int = job["checkpoint"]["start"]  # where the supervisor's part of the file ends
        self._channel = Channel(socket.socket(fileno=job["checkpoint"]["channel"]))
        self._channel.socket.set_inheritable(False)
        ours = {"uplink": job["fork"]["uplink"], "branch": self._writer.fileno()}
        self._checkpointer = Checkpointer(session, job["folder"], self._channel, ours)
        self._prefix: list[Frame] = []
        self._is_a_copy = False
        atexit.register(self._end_quickly)  # after the program's own handlers

    def pause(self) -> None:
        session, at = self._session, self._session.elapsed()
        assert session.fork
        order = (first := self._channel.receive()) and self._checkpointer.pause(first, self._read_prefix)
        if order and "branch" in order:
            keyring.take_over(order["keys"])
            with RunFile(order["branch"]) as file:
                self._journal.move(file.path, file.position(), self._prefix)
            session.fork.replan(order["changes"])
        self._is_a_copy = bool(order)
        session.follow(at)

    def _read_prefix(self) -> None:
        if not self._journal.open or self._journal.writer is not self._writer:
            raise Inexact("the file has failed, or was rewritten without a credential")
        with RunFile(self._journal.path) as file:
            self._prefix = _joined(frame for frame in file.plain_frames() if frame.offset >= self._start)

    def _end_quickly(self) -> None:
        """The branch is complete before Python's last collection, which would touch, and so copy, all memory."""
        if self._is_a_copy:
            gc.freeze()


def _joined(written: Iterable[Frame]) -> list[Frame]:
    """One frame for each segment, the data first. Thousands of small ones are slow to write again and to read."""
    segments: dict[int, list[list[Frame]]] = {frames.DATA: [], frames.EVENTS: []}
    for frame in written:
        if frame.flags & frames.RESTART:
            segments[frame.kind].append([])
        segments[frame.kind][-1].append(frame)
    return [
        segment[0]._replace(payload=frames.SYNC_MARK.join(frame.payload for frame in segment))
        for segment in chain(*segments.values())
    ]
