"""How the recorder in this process is doing."""

from __future__ import annotations

from dataclasses import dataclass

from unspool.service import hosting


@dataclass(frozen=True, kw_only=True)
class RecorderStatus:
    """Counts of this process's runs. `lost` ones did not fit the buffer, or could not be written.

    With a team server, `waiting` ones are written and not yet sent, and `upload_error` says why while that lasts.
    `uploaded` and `refused` count what this process sent, whichever process had recorded it.
    """

    enabled: bool = False
    written: int = 0
    sampled_out: int = 0
    lost: int = 0
    buffered_bytes: int = 0
    uploaded: int = 0
    waiting: int = 0
    refused: int = 0
    upload_error: str | None = None


def recorder_status() -> RecorderStatus:
    """For a service's metrics."""
    report = getattr(hosting.host, "counts", None)
    return RecorderStatus(**report()) if report else RecorderStatus()


def flush(timeout: float = 5.0) -> bool:
    """Wait until the runs that have ended are written and sent, as before a serverless function freezes.

    False if that is too slow, or the team server cannot be reached.
    """
    wait = getattr(hosting.host, "flush", None)
    return bool(wait(timeout)) if wait else True
