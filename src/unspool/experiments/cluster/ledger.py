"""What the scheduler holds for a command: its code, and each start of a live job with what that has spent.

A start writes its own entry and then reads them all. So of two starts, at least the later one sees the other.
"""

from __future__ import annotations

from typing import Any, NamedTuple
from uuid import uuid4

_TOP = "unspool"


class Others(NamedTuple):
    """The other starts of a job."""

    starts: int = 0
    calls: int = 0
    tokens: int = 0


class Ledger:
    def __init__(self, client: Any, session: str) -> None:
        self._client, self._place, self._start = client, [_TOP, session], uuid4().hex

    def open(self, digest: str, code: bytes) -> None:
        self._client.set_metadata(self._place, {"is_open": True, "code": {digest: code}, "jobs": {}})

    def code(self, digest: str) -> bytes | None:
        code = self._client.get_metadata([*self._place, "code", digest], None)
        return None if code is None else bytes(code)

    def enter(self, job: str, calls: int, tokens: int) -> Others | None:
        """None if the command has ended, and the entries of other starts with it."""
        self._client.set_metadata([*self._place, "jobs", job, self._start], [calls, tokens])
        others = self.others(job)
        return others if self._client.get_metadata([*self._place, "is_open"], False) else None

    def others(self, job: str) -> Others:
        entries = self._client.get_metadata([*self._place, "jobs", job], {})
        spent = [each for start, each in entries.items() if start != self._start]
        return Others(len(spent), sum(each[0] for each in spent), sum(each[1] for each in spent))

    def sweep(self, *, is_over: bool) -> list[str]:
        """Drop and name the sessions whose client is gone, and this one if it `is_over`."""
        top, ended = _TOP, [self._place[1]] * is_over

        def on_the_scheduler(dask_scheduler: Any) -> list[str]:  # nested, so that it is sent whole and needs no Unspool
            sessions = dask_scheduler.task_metadata.get(top, {})
            gone = [name for name in sessions if name in ended or name not in dask_scheduler.clients]
            for name in gone:
                del sessions[name]
            return gone

        return list(self._client.run_on_scheduler(on_the_scheduler))
