"""The store: a folder of run files, which many processes write to at once.

`runs/<id>.spool` is a run, and `running/<id>` is locked for as long as it is being recorded.
The kernel drops that lock with its process, which tells a killed run from a running one.
"""

from __future__ import annotations

import fcntl
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from unspool.model.errors import RunNotFoundError, UnspoolError
from unspool.store.ids import SUFFIX as SUFFIX
from unspool.store.ids import Ids, exceed, new_id
from unspool.store.settings import find_root, load_settings

if TYPE_CHECKING:
    from unspool.store.archive import Archive
    from unspool.store.remote.client import Server

SERVER_MARK = "server.json"  # in a folder that stands for a server, so that a process given only its path knows

_ADDRESS = re.compile(r"([a-z][a-z0-9+]*)://")


def chosen_store() -> str:
    """`UNSPOOL_STORE`, else the `store` setting, else `.unspool/` at the project's root."""
    if chosen := os.environ.get("UNSPOOL_STORE"):
        return chosen
    chosen = load_settings(root := find_root(os.getcwd())).store or ".unspool"
    return chosen if _ADDRESS.match(chosen) else str(root / os.path.expanduser(chosen))


class Store:
    """A folder, or a server's address. With an `archive`, the folder holds only what was fetched or is to be sent."""

    path: Path
    archive: Archive | None

    def __init__(self, path: str | os.PathLike[str] | None = None, archive: Archive | None = None) -> None:
        if isinstance(path, Store):
            self.path, self.archive = path.path, path.archive
            return
        chosen = os.fspath(path or chosen_store())
        if scheme := _ADDRESS.match(chosen):
            if scheme[1] not in ("http", "https"):
                raise UnspoolError(
                    f"a {scheme[0]} store is only for `serve`, `tokens`, `copy` and `reindex`;"
                    " set UNSPOOL_STORE to the server's https:// address, or to a folder"
                )
            from unspool.store.remote import client, home

            self.archive = server = client.Server(chosen)
            self.path = home.home_of(server)
            return
        self.path, self.archive = Path(os.path.abspath(os.path.expanduser(chosen))), archive
        if os.path.exists(self.path) and not os.path.isdir(self.path):
            raise UnspoolError(f"the store {self.path} is not a folder; set UNSPOOL_STORE to a folder")
        if archive is None and os.path.exists(os.path.join(self.path, SERVER_MARK)):
            from unspool.store.remote import home

            self.archive = home.server_of(self.path)

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def location(self) -> str:
        return self.archive.location if self.archive else str(self.path)

    @property
    def server(self) -> Server | None:
        """The archive, if that is a team server."""
        return cast("Server", self.archive) if self.archive and self.archive.may_be_away else None

    def folder(self, name: str) -> Path:
        """A folder in the store to write to. This is what creates the store."""
        folder = self.path / name
        if not folder.is_dir():
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            # A folder with other things in it is somebody's own, and must not vanish from their repository.
            if not os.listdir(self.path):
                (self.path / ".gitignore").write_text("*\n")
            if self.archive:
                self.archive.claim(self.path)
            folder.mkdir(0o700, exist_ok=True)
        return folder

    @contextmanager
    def new_run(self, run_id: str | None = None) -> Iterator[tuple[str, Path]]:
        """A fresh id and the path for its file, which does not exist yet. The run is `running` inside the block."""
        run_id = run_id or new_id()
        try:
            self.folder("runs")
            lock = self.folder("running") / run_id
            descriptor = os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError as error:
            raise UnspoolError(
                f"cannot write to the store {self.path} ({error.strerror}); "
                "mend that, or set UNSPOOL_STORE to another folder"
            ) from None
        try:
            with suppress(OSError):  # on a file system without locks, a running run is listed as incomplete
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield run_id, self.path_of(run_id)
        finally:
            with suppress(OSError):
                lock.unlink()
            os.close(descriptor)

    def mark_for_upload(self, run_id: str) -> None:
        """Where there is a server, the run goes to it once it is no longer `running`, however it ends."""
        if self.archive:
            os.close(os.open(self.folder("outbox") / run_id, os.O_WRONLY | os.O_CREAT, 0o600))

    def send(self, run_ids: Sequence[str], *, keep: bool = False) -> None:
        """Where there is a server, send it these finished runs. It waits only briefly, and never raises.

        With `keep`, they stay here too, as fetched runs do.
        """
        if self.archive:
            from unspool.store.remote.sending import send_off

            send_off(self, run_ids, keep=keep)

    def is_running(self, run_id: str) -> bool:
        try:
            with open(self.path / "running" / run_id, "rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def path_of(self, run_id: str) -> Path:
        return self.path / "runs" / (run_id + SUFFIX)

    def has(self, run_id: str) -> bool:
        """Safe for an id that a run's file gives, which may be any text."""
        return os.sep not in run_id and os.path.lexists(self.path_of(run_id))

    def id_of(self, path: Path) -> str | None:
        """The id under which this store keeps a file, or None if the file lies elsewhere."""
        inside = os.path.realpath(path.parent) == os.path.realpath(self.path / "runs")
        return path.stem if inside and path.suffix == SUFFIX else None

    def listed(self) -> Ids:
        return Ids(self.path / "runs")

    def ids(self) -> list[str]:
        """Newest first."""
        return list(self.listed())

    def unordered_ids(self) -> set[str]:
        return self.listed().other_than()

    def holds_more_than(self, count: int) -> bool:
        """It reads no more of the folder than it must."""
        with suppress(FileNotFoundError), os.scandir(self.path / "runs") as entries:
            return exceed((each.name for each in entries), count)
        return False

    def resolve(self, ref: str | os.PathLike[str]) -> Path:
        """The file of the run with this id, id prefix or name (the newest wins), of `latest`, or at this path."""
        text = os.fspath(ref)
        is_path = not isinstance(ref, str) or text.endswith(SUFFIX) or os.sep in text
        if self.archive and (path := self._from_the_archive(self.archive, text, is_path=is_path)):
            return path
        if is_path and os.path.isfile(text):
            return Path(os.path.abspath(text))
        if not is_path and text and os.path.isfile(self.path_of(text)):
            return self.path_of(text)
        from unspool.store.naming import Naming  # a recorder has no need of it

        begun = (naming := Naming(self)).runs(text)
        if len(begun) == 1:
            return self.path_of(begun[0])
        if begun:
            some = ", ".join(begun[:3]) + (", ..." if len(begun) > 3 else "")
            raise RunNotFoundError(f"{len(begun)} runs begin with {text!r} ({some}); give more of the id")
        if os.path.isfile(text):
            return Path(os.path.abspath(text))
        if is_path:
            raise RunNotFoundError(f"there is no run file {text!r}; check the path, or list runs with `unspool runs`")
        if not naming.ids:
            raise RunNotFoundError(
                f"there is no run {text!r}: {self.path} holds no runs; "
                "record one with `unspool record -- CMD`, or set UNSPOOL_STORE"
            )
        if locked := naming.locked:
            others = "1 is" if len(locked) == 1 else f"{len(locked):,} are"
            raise RunNotFoundError(f"no run that can be read is named {text!r}, and {others} locked: {locked[0]}")
        raise RunNotFoundError(f"there is no run {text!r} in {self.path}; list the runs with `unspool runs`")

    def remove(self, run_ids: Collection[str]) -> None:
        """Unlink these runs' files, and what a killed recorder left beside them. A link is never followed."""
        for name in os.listdir(self.path / "runs"):
            if SUFFIX + "." in name and not name.endswith(SUFFIX) and name.partition(SUFFIX + ".")[0] in run_ids:
                (self.path / "runs" / name).unlink(missing_ok=True)
        for run_id in run_ids:
            (self.path / "running" / run_id).unlink(missing_ok=True)
            self.path_of(run_id).unlink(missing_ok=True)

    def _from_the_archive(self, archive: Archive, text: str, *, is_path: bool) -> Path | None:
        """A listing gives paths in this folder before their files are there."""
        from unspool.store import mirror

        if os.path.isfile(text) and (is_path or not text.isalnum()):
            return None
        listed = self.id_of(Path(text)) if is_path else None
        return mirror.resolve(self, archive, listed or text) if listed or not text.endswith(SUFFIX) else None
