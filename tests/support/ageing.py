"""Stores with runs of chosen ages, and what is left in them."""

import os
import time

from builders import chat_answer, recording
from unspool.store.folder import Store
from unspool.store.reader import RunFile

DAY = 86400
RULES = {"full": "30d", "redacted": "1y"}
EMAIL = "ada.lovelace@example.org"


def aged(store, days, *, says=f"I am {EMAIL}", then=None, **header):
    with recording(store, created=time.time() - days * DAY, **header) as run:
        run.model(chat_answer("Noted."), prompt=says)
        if then:
            then(run)
    os.utime(run.path, (time.time() - days * DAY,) * 2)
    return run


def child_of(parent):
    """The tags of a child run."""
    return {"parent": parent.id, "parent_step": "1"}


def tier(run):
    if not run.path.exists():
        return "gone"
    with RunFile(run.path) as file:
        file.verify()
        return "redacted" if file.header().get("redacted") else "full"


def everything_in(store):
    """The names and bytes of all its files, and what its runs hold once they are decoded."""
    found = [path.name.encode() + path.read_bytes() for path in store.rglob("*") if path.is_file()]
    for run_id in Store(store).ids():
        with RunFile(Store(store).path_of(run_id), logged=False) as file:
            for event in file.events():
                found += [event.pop("body").read() if "body" in event else b"", repr(event).encode()]
    return b"\n".join(found).decode("latin-1")
