"""The local folder that stands for a server: it spools new runs, and mirrors those that are read."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from unspool.store.folder import SERVER_MARK
from unspool.store.remote.client import Server


def state_folder() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(os.path.abspath(os.environ.get("UNSPOOL_SPOOL") or os.path.join(state, "unspool")))


def home_of(server: Server) -> Path:
    host = re.sub(r"[^\w.]+", "-", server.location.partition("://")[2])[:60]
    name = f"{host}-{sha256(f'{server.location} {server.project}'.encode()).hexdigest()[:8]}"
    return state_folder() / name


def server_of(folder: Path) -> Server | None:
    """Only for a folder that lies where ours do: a store from elsewhere must not say where the token goes."""
    with suppress(OSError, ValueError, TypeError, LookupError):
        known = json.loads((folder / SERVER_MARK).read_bytes())
        if home_of(server := Server(known["address"], project=known["project"])) == folder:
            return server
    return None
