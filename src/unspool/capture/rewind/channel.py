"""The line between the supervisor and a program that it holds: one JSON object a line, over a socket pair."""

from __future__ import annotations

import json
import select
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

Message = dict[str, Any]

START, END = "start", "end"  # the two places to stop that are no step

_MAX_DESCRIPTORS = 8


class Channel:
    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._unread = bytearray()
        self._descriptors: list[int] = []
        end.setblocking(True)  # whatever the default timeout

    def has_news(self, seconds: float = 0) -> bool:
        """Whether `receive` has anything to begin with, within this time."""
        ready = select.poll()
        ready.register(self.socket, select.POLLIN)
        return bool(self._unread or ready.poll(1000 * seconds))

    def send(self, message: Message, descriptors: Mapping[str, int] | None = None) -> None:
        """The other side finds its copies of the descriptors, by their names, under `descriptors`."""
        if descriptors:
            with suppress(ConnectionError):
                socket.send_fds(self.socket, [b" "], list(descriptors.values()))
            message = message | {"descriptors": list(descriptors)}
        self.send_encoded(json.dumps(message).encode())

    def send_encoded(self, message: bytes) -> None:
        """If the other side has gone, the next `receive` says so."""
        with suppress(ConnectionError):
            self.socket.sendall(message + b"\n", getattr(socket, "MSG_NOSIGNAL", 0))

    def receive(self) -> Message | None:
        """None once the other side has gone."""
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            try:
                data, descriptors, *_ = socket.recv_fds(self.socket, 1 << 16, _MAX_DESCRIPTORS)
            except ConnectionError:
                return None
            if not data:
                return None
            self._unread += data
            self._descriptors += descriptors
        message: Message = json.loads(self._unread[:end])
        del self._unread[: end + 1]
        if "descriptors" in message:
            message["descriptors"] = {name: self._descriptors.pop(0) for name in message["descriptors"]}
        return message
