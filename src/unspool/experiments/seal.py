"""The kernel's seal on a replay, on Linux: no connection and no write outside the overlay, also from native code.

Landlock and seccomp restrict a thread and what it starts, and need no privilege. So a thread of the
supervisor seals itself and then starts the program, while the other threads stay free to watch it.
"""

from __future__ import annotations

import ctypes
import errno
import os
import select
import socket
import struct
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# By machine: its audit number, then the numbers of the system calls.
_MACHINES = {
    "x86_64": (0xC000003E, {"seccomp": 317, "socket": 41, "connect": 42, "accept": 43, "accept4": 288, "sendto": 44}),
    "aarch64": (
        0xC00000B7,
        {"seccomp": 277, "socket": 198, "connect": 203, "accept": 202, "accept4": 242, "sendto": 206},
    ),
}
_IO_URING_SETUP, _LANDLOCK_CREATE, _LANDLOCK_ADD, _LANDLOCK_RESTRICT = 425, 444, 445, 446
_NO_NEW_PRIVILEGES = 38

_WRITE_FILE, _TRUNCATE, _REFER = 1 << 1, 1 << 14, 1 << 13
_CHANGE_FOLDERS = sum(1 << bit for bit in range(4, 13))
_SCOPE_SIGNALS = 1 << 1
_WRITABLE_DEVICES = ("/dev/null", "/dev/tty", "/dev/zero", "/dev/pts")

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _REFUSE, _NOTIFY = 0x7FFF0000, 0x00050000 | errno.EPERM, 0x7FC00000
_NEW_LISTENER, _CONTINUE, _RECEIVE, _SEND = 1 << 3, 1, 0xC0502100, 0xC0182101
# System libraries try these for user and host look-ups and for ids, and do without them.
_NAME_SERVICES = ("/var/run/nscd", "/run/nscd", "/run/systemd/", "/var/lib/sss/", "/run/uuidd/")


class Seal:
    """`open_port` is the one port on 127.0.0.1 that may be connected to."""

    def __init__(self, *, wanted: bool = True, open_port: int | None = None) -> None:
        self._open_port = open_port
        self.refused: list[str] = []
        self._machine = _MACHINES.get(os.uname().machine) if wanted and sys.platform == "linux" else None
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._libc.syscall.restype = ctypes.c_long
        self._landlock = max(self._call(_LANDLOCK_CREATE, 0, 0, 1), 0) if self._machine else 0
        self._listener: int | None = None
        self._stop_outlet, self._stop_inlet = os.pipe()
        self._closed = threading.Event()
        self._watcher: threading.Thread | None = None

    @property
    def is_available(self) -> bool:
        return self._landlock > 0 and self._libc.prctl(21, 0, 0, 0, 0) >= 0  # PR_GET_SECCOMP

    def start(self, writable: Sequence[Path], launch: Callable[[], T]) -> T:
        """Call `launch` under as much of the seal as this kernel has."""
        result: Future[T] = Future()

        def sealed() -> None:
            try:
                if self._machine:
                    self._restrict(writable)
                result.set_result(launch())
            except BaseException as error:
                result.set_exception(error)
            self._closed.wait()  # the program is killed when the thread that started it ends

        threading.Thread(target=sealed, daemon=True).start()
        started = result.result()
        self._begin_watching()
        return started

    def enclose(self, writable: Sequence[Path]) -> None:
        """Seal this process for good. It must have only this thread, as after a fork."""
        if self._machine:
            self._restrict(writable)
        self._begin_watching()

    def _begin_watching(self) -> None:
        if self._listener is not None:
            self._watcher = threading.Thread(target=self._watch, args=(self._listener,), daemon=True)
            self._watcher.start()

    def close(self) -> None:
        self._closed.set()
        os.close(self._stop_inlet)
        if self._watcher:
            self._watcher.join()
        for descriptor in (self._stop_outlet, self._listener):
            if descriptor is not None:
                os.close(descriptor)

    def _call(self, number: int, *arguments: int | bytes) -> int:
        values = [each if isinstance(each, bytes) else ctypes.c_long(each) for each in arguments]
        return int(self._libc.syscall(ctypes.c_long(number), *values))

    def _restrict(self, writable: Sequence[Path]) -> None:
        self._libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        files = self._landlock > 0 and self._restrict_files(writable)
        network = self._restrict_network()
        if self.is_available and not (files and network):
            raise OSError(ctypes.get_errno(), "the kernel refused to seal the replay")

    def _restrict_files(self, writable: Sequence[Path]) -> bool:
        with self.rules(writable) as rules:
            return self._call(_LANDLOCK_RESTRICT, rules, 0) == 0

    @contextmanager
    def rules(self, writable: Sequence[Path]) -> Iterator[int]:
        """Landlock's descriptor for writing only here. A sealed process can narrow its seal with it."""
        on_files = _WRITE_FILE | (_TRUNCATE if self._landlock >= 3 else 0)
        everything = on_files | _CHANGE_FOLDERS | (_REFER if self._landlock >= 2 else 0)
        handled = struct.pack("QQQ", everything, 0, _SCOPE_SIGNALS if self._landlock >= 6 else 0)
        rules = self._call(_LANDLOCK_CREATE, handled, len(handled), 0)
        allowed = {str(path): everything if path.is_dir() else on_files for path in writable}
        allowed |= {"/dev/shm": everything} | dict.fromkeys(_WRITABLE_DEVICES, on_files)
        for path, rights in allowed.items():
            with suppress(OSError):
                descriptor = os.open(path, os.O_PATH)
                self._call(_LANDLOCK_ADD, rules, 1, struct.pack("=Qi", rights, descriptor), 0)
                os.close(descriptor)
        try:
            yield rules
        finally:
            if rules >= 0:
                os.close(rules)

    def _restrict_network(self) -> bool:
        assert self._machine
        # Only a listener can tell one address from another.
        for on_connect, flags in [(_NOTIFY, _NEW_LISTENER)] + [(_REFUSE, 0)] * (self._open_port is None):
            code = ctypes.create_string_buffer(_filter(*self._machine, on_connect))
            program = struct.pack("HP", len(code) // 8, ctypes.addressof(code))
            if (result := self._call(self._machine[1]["seccomp"], 1, flags, program)) >= 0:
                self._listener = result if flags else None
                return True
        return False

    def _watch(self, listener: int) -> None:
        """Refuse each connection, and note it: native code may swallow the error."""
        poll = select.poll()
        poll.register(listener, select.POLLIN)
        poll.register(self._stop_outlet, select.POLLIN)
        while dict(poll.poll()) == {listener: select.POLLIN}:
            notice = ctypes.create_string_buffer(80)
            if self._libc.ioctl(listener, ctypes.c_ulong(_RECEIVE), notice) == 0:
                serial, thread, _, _, _, _, _, pointer = struct.unpack_from("QIIiIQQQ", notice)
                error, flags = (0, _CONTINUE) if self._lets_pass(_address(thread, pointer)) else (-errno.EPERM, 0)
                self._libc.ioctl(listener, ctypes.c_ulong(_SEND), struct.pack("QqiI", serial, 0, error, flags))

    def _lets_pass(self, place: str) -> bool:
        port = self._open_port
        if port and place in (f"127.0.0.1:{port}", f"[::ffff:127.0.0.1]:{port}"):
            return True
        if not (place.startswith(_NAME_SERVICES) or (port and place == f"[::1]:{port}")):  # `localhost`, at first try
            self.refused.append(place)
        return False


def _filter(machine: int, calls: dict[str, int], on_connect: int) -> bytes:
    """Stream sockets may be made, since libraries probe with them, but never connected."""

    def on_call(number: int, *body: tuple[int, int, int, int]) -> list[tuple[int, int, int, int]]:
        return [(_IF_EQUAL, 0, len(body), number), *body]

    allow, refuse = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _REFUSE)
    program = [
        *[(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, machine), refuse],
        *[(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, 1 << 30), refuse],
        *on_call(calls["connect"], (_RETURN, 0, 0, on_connect)),
        *on_call(calls["accept"], refuse),
        *on_call(calls["accept4"], refuse),
        *on_call(_IO_URING_SETUP, refuse),
        *on_call(calls["sendto"], (_LOAD, 0, 0, 16 + 5 * 8), (_IF_EQUAL, 0, 1, 0), allow, refuse),  # with an address
        *on_call(
            calls["socket"],
            *[(_LOAD, 0, 0, 16 + 8), (_AND, 0, 0, 0xF), (_IF_EQUAL, 0, 1, socket.SOCK_STREAM), allow, refuse],
        ),
        allow,
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def _address(thread: int, pointer: int) -> str:
    try:
        with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
            raw = os.pread(memory.fileno(), 110, pointer)
    except (OSError, OverflowError):
        return "an unknown address"
    family, port = int.from_bytes(raw[:2], sys.byteorder), int.from_bytes(raw[2:4])
    if family == socket.AF_INET:
        return f"{socket.inet_ntop(socket.AF_INET, raw[4:8])}:{port}"
    if family == socket.AF_INET6:
        return f"[{socket.inet_ntop(socket.AF_INET6, raw[8:24])}]:{port}"
    return os.fsdecode(raw[2:].strip(b"\0").partition(b"\0")[0])
