"""Run files on their way to a worker and back. Each stays as trusted as it was, and no store's key travels."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from unspool.experiments import proxied, trust
from unspool.experiments.cases.copies import write_copy
from unspool.experiments.cluster.messages import Order, SentRun
from unspool.model.errors import RunFileError, UnspoolError
from unspool.model.run import Event
from unspool.store import mirror
from unspool.store.folder import Store
from unspool.store.notes import notes_path
from unspool.store.reader import RunFile
from unspool.store.remote.client import Server
from unspool.store.reveals import log_reveal
from unspool.store.stamps import stamp

_NO_HEADER: Event = {"id": ""}


def server_of(store: Store) -> tuple[str, str] | None:
    """Its address and project. The token stays here."""
    return (store.archive.location, store.archive.project) if isinstance(store.archive, Server) else None


def sent(paths: Iterable[Path], store: Store, *, forks: bool) -> list[SentRun]:
    """On the client. A branch of an imported run is forked with the help of its ancestors, so they go too."""
    waiting, runs = list(paths), dict[Path, SentRun]()
    while waiting:
        if (path := waiting.pop(0)) not in runs:
            runs[path], header = _sent(path, store)
            if forks and "imported" in header:
                with suppress(UnspoolError, KeyError):
                    waiting.append(store.resolve(header["fork"]["parent"]))
    return list(runs.values())


def _sent(path: Path, store: Store) -> tuple[SentRun, Event]:
    run_id, header = store.id_of(path), _NO_HEADER
    try:
        content = path.read_bytes()
    except OSError as error:
        raise RunFileError(f"cannot read {path} ({error.strerror}); check the path and its rights") from None
    run = SentRun(path=str(path), id=run_id, content=content, digest=sha256(content).hexdigest())
    with suppress(RunFileError), RunFile(path) as file:  # its job will say what is wrong with it
        if file.envelope:  # the worker's own log is thrown away
            log_reveal(str(path))
        header = file.header()
    run = replace(run, is_own=trust.is_own(store, path, header), is_trusted=trust.is_trusted(store, path, header))
    if run_id and server_of(store) and mirror.is_fetched(store, run_id):
        run = replace(run, content=None)
    elif run_id:
        notes = notes_path(store, run_id)
        run = replace(run, is_running=store.is_running(run_id), notes=notes.read_bytes() if notes.exists() else b"")
    return run, header


@contextmanager
def placed(run: SentRun, order: Order, store: Store, spare: Path) -> Iterator[Path]:
    """On the worker: the run's file, in the job's `store` if it is in the client's, and else in the folder `spare`."""
    store.folder("runs")
    spare.mkdir()
    path = store.path_of(run.id) if run.id else spare / Path(run.path).name
    _fetch(run, order, store) if run.content is None else path.write_bytes(run.content)
    if run.id and run.notes:
        store.folder("notes")
        notes_path(store, run.id).write_bytes(run.notes)
    if run.is_own:
        with suppress(RunFileError), RunFile(path) as file:
            if order.forks or proxied.is_proxied(file.outline()):  # only these ask for more than trust
                path = _made_own(file, store, spare)
    if run.is_trusted:
        trust.remember(store, path)
    with ExitStack() as stack:
        if run.id and run.is_running:
            stack.enter_context(store.new_run(run.id))
        yield path


def became_trusted(run: SentRun, store: Store, path: Path | None) -> bool:
    """Whether the job took a yes for it."""
    return path is not None and not run.is_trusted and trust.is_trusted(store, path, _NO_HEADER)


def adopt(store: Store, run_id: str, content: bytes) -> None:
    """On the client: keep a worker's branch as one that was made here."""
    if not run_id.isalnum():
        raise UnspoolError(f"a worker sent a run named {run_id!r}; check what runs on the cluster")
    with store.new_run(run_id) as (_, path), tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        (arrived := Path(folder, "arrived")).write_bytes(content)
        with suppress(RunFileError), RunFile(arrived, logged=False) as file:  # with no key, it stays as it came
            _write_stamped(Path(folder, "own"), file, store)
            arrived = Path(folder, "own")
        arrived.chmod(0o600)
        arrived.replace(path)


def _fetch(run: SentRun, order: Order, store: Store) -> None:
    """With the worker's own token. The client's trust is in its bytes, so they have to be the same."""
    assert run.id
    assert order.site.server
    address, project = order.site.server
    try:
        notes = Server(address, project=project).download(run.id, path := store.path_of(run.id))
    except UnspoolError as error:
        raise UnspoolError(f"a worker cannot fetch run {run.id} with its own token: {error}") from None
    if sha256(path.read_bytes()).hexdigest() != run.digest:
        raise UnspoolError(
            f"a worker got other bytes for run {run.id} than this machine; try again, and check that either both"
            " tokens get originals or both get redacted copies"
        )
    mirror.write_notes(store, run.id, notes)


def _made_own(file: RunFile, store: Store, spare: Path) -> Path:
    _write_stamped(draft := spare / "own", file, store)
    return draft.replace(store.path_of(str(file.header()["id"])))


def _write_stamped(path: Path, file: RunFile, store: Store) -> None:
    def events() -> Iterator[Event]:
        for event in file.events():
            if "body" in event:
                event["body"] = event["body"].read()
            yield event | {"stamp": stamp(store, str(event["id"]))} if event["type"] == "run" else event

    write_copy(path, events(), file)
