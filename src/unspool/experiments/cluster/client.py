"""The client's end: connecting, keeping the workers supplied with jobs, and taking in what those made."""

from __future__ import annotations

import logging
import os
import pickle
import pkgutil
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache, partial
from hashlib import sha256
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeVar
from uuid import uuid4

import cloudpickle  # type: ignore[import-untyped]
import distributed

from unspool.experiments import trust
from unspool.experiments.cases.folder import replace_file
from unspool.experiments.cluster import packing, runs, translation, wanting, worker
from unspool.experiments.cluster.commits import pack_commit
from unspool.experiments.cluster.ledger import Ledger
from unspool.experiments.cluster.messages import Done, Order, Reply, Site, Wants
from unspool.experiments.parallel import Lost, Needs
from unspool.model.errors import RunFileError, UnspoolError
from unspool.model.version import VERSION
from unspool.store.folder import SUFFIX, Store

Job = TypeVar("Job")
Result = TypeVar("Result")

_CONNECTING = 5  # seconds
_WITHOUT_WORKERS = 60  # seconds for a lost worker to be replaced, once none is left
_GLANCE = 2  # seconds between looks at the cluster's size
_AHEAD = 2  # jobs out for each of the cluster's threads; only their runs are in memory


@contextmanager
def connected(address: str, projects: Sequence[Path], store: Store | None) -> Iterator[Cluster]:
    with _quiet(), _connect(address) as client:
        ledger = Ledger(client, client.id)
        try:
            _check_workers(client, address)
            _sweep(client, ledger, is_over=False)
            code = packing.pack(projects, [store.path] if store else [])
            ledger.open(digest := sha256(code).hexdigest(), code)
            del code
            yield Cluster(client, address, _site(client.id, digest, projects, store), store)
        finally:
            with suppress(Exception):  # the scheduler may be gone; the next command sweeps up
                if client.status == "running":
                    _sweep(client, ledger, is_over=True)


class Cluster:
    """`store` gets the branches that jobs make."""

    def __init__(self, client: Any, address: str, site: Site, store: Store | None) -> None:
        self.store = store
        self._client, self._address, self._site = client, address, site
        self._projects = [Path(each) for each in site.projects]
        self._commit = lru_cache(4)(partial(pack_commit, self._projects[0]))
        self._threads, self._looked, self._had_workers = 1, -float(_GLANCE), time.monotonic()

    def map(
        self,
        function: Callable[[Job], Result],
        jobs: Iterable[Job],
        *,
        needs: Callable[[Job], Needs],
        if_lost: Callable[[Job, Lost], Result],
        at_a_time: int | None,
        on_result: Callable[[Result], object] | None,
    ) -> list[Result]:
        """After an error, the jobs that are out are seen to their end, as they are locally. Ctrl-C cancels them."""
        waiting, results, failure = enumerate(jobs), dict[int, Result](), None
        out: dict[Any, tuple[int, Job, Order]] = {}
        ended = SimpleQueue[Any]()

        def send(number: int, job: Job, order: Order) -> None:
            future = self._client.submit(worker.work, order, key=f"unspool-{order.name}", retries=0)
            out[future] = number, job, order
            future.add_done_callback(ended.put)

        def settle(number: int, result: Result) -> None:
            results[number] = result
            if on_result:
                on_result(result)

        try:
            while True:
                self._look()
                known = len(results)
                room = 0 if failure else (at_a_time or _AHEAD * self._threads) - len(out)
                for number, job in islice(waiting, max(room, 0)):
                    try:
                        send(number, job, self._order(function, job, needs(job)))
                    except RunFileError as error:
                        settle(number, if_lost(job, Lost(str(error))))
                if not out:
                    if failure or len(results) == known:
                        break
                    continue
                try:
                    future = ended.get(timeout=_GLANCE)
                except Empty:
                    continue
                number, job, order = out.pop(future)
                if isinstance(reply := self._reply(future, order), Wants):
                    if isinstance(again := self._supplied(order, reply), Order):
                        if not failure:
                            send(number, job, again)
                        continue
                    reply = again
                outcome = if_lost(job, reply) if isinstance(reply, Lost) else self._take_in(reply, order)
                if isinstance(outcome, UnspoolError):
                    failure = failure or outcome
                else:
                    settle(number, outcome)
        finally:
            if out and self._client.status == "running":
                with suppress(OSError):
                    self._client.cancel(list(out))
        if failure:
            raise failure
        return [results[number] for number in range(len(results))]

    def _look(self) -> None:
        if (now := time.monotonic()) - self._looked < _GLANCE:
            return
        try:
            if self._client.status != "running":
                raise self._gone()
            threads = sum(self._client.nthreads().values())
        except OSError:
            raise self._gone() from None
        self._looked, self._threads = now, threads or 1
        if threads:
            self._had_workers = now
        elif now - self._had_workers > _WITHOUT_WORKERS:
            raise UnspoolError(f"the cluster at {self._address} has lost all its workers; start some, and try again")

    def _gone(self) -> UnspoolError:
        return UnspoolError(
            f"the scheduler at {self._address} was lost or dropped the jobs; before you try again,"
            " check what any live tools have done"
        )

    def _order(self, function: Callable[[Job], Result], job: Job, needs: Needs) -> Order:
        def is_a_place(text: str) -> bool:
            return text == self._site.python or any(f"{text}/".startswith(f"{each}/") for each in self._site.projects)

        try:
            call = translation.dumps((function, job), is_a_place, cloudpickle.Pickler)
        except (TypeError, pickle.PicklingError) as error:
            raise UnspoolError(f"the job cannot be sent ({error}); give the check as file.py:function") from None
        names = (os.path.normpath(each) for each in needs.files)
        return Order(
            name=uuid4().hex,
            site=self._site,
            call=call,
            runs=runs.sent(needs.runs, self.store, forks=needs.forks) if self.store else [],
            case=str(needs.case) if needs.case else None,
            case_files=dict(_case_files(needs.case)) if needs.case else {},
            files=(*names, *(os.path.relpath(each, self._projects[0]) for each in needs.files)),
            recorded_code=needs.recorded_code,
            forks=needs.forks,
            acts=needs.acts,
        )

    def _supplied(self, order: Order, wants: Wants) -> Order | Lost:
        """Under a new name, since nothing of the job has started."""
        try:
            commit = self._commit(wants.commit) if wants.commit else None
            return replace(order, name=uuid4().hex, supplies=wanting.supplies_for(wants, self._projects, commit))
        except UnspoolError as error:
            return Lost(str(error))

    def _reply(self, future: Any, order: Order) -> Reply:
        try:
            return future.result()  # type: ignore[no-any-return]
        except distributed.KilledWorker:
            spent = Ledger(self._client, self._site.session).others(order.name)
            reason = "every worker that took it was lost" + f", and {worker.NOT_AGAIN}" * order.acts
            return Lost(reason, spent.calls, spent.tokens)
        except UnspoolError:
            raise
        except CancelledError:
            raise self._gone() from None
        except Exception as error:
            raise UnspoolError(f"a worker failed ({type(error).__name__}: {error}); see its log") from None
        finally:
            future.release()

    def _take_in(self, done: Done, order: Order) -> Any:
        for name in sorted(done.case_files.keys() & order.case_files.keys(), reverse=True):  # the run first
            replace_file(Path(name), done.case_files[name])
        if self.store:
            for run_id, content in done.branches.items():
                runs.adopt(self.store, run_id, content)
            for run in order.runs:
                if run.path in done.trusted:
                    trust.remember(self.store, Path(run.path))
        return translation.loads(done.outcome, str)


def _case_files(folder: Path) -> Iterator[tuple[str, bytes]]:
    """Whether or not git has them."""
    for path in folder.iterdir():
        content = path.read_bytes() if path.suffix == SUFFIX and path.is_file() else packing.sendable(path, folder)
        if content is not None:
            yield str(path), content


def _site(session: str, digest: str, projects: Sequence[Path], store: Store | None) -> Site:
    return Site(
        session=session,
        version=VERSION,
        digest=digest,
        projects=[str(each) for each in projects],
        repositories=[str(packing.repository_of(each) or each) for each in projects],
        import_folders=packing.import_folders(projects[0]),
        directory=os.getcwd(),
        python=sys.executable,
        store=str(store.path) if store else None,
        server=runs.server_of(store) if store else None,
    )


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask tells of what is handled here, such as a lost worker, at length."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("distributed", "distributed.client"))}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Sending large graph")
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=_CONNECTING, set_as_default=False)  # type: ignore[no-untyped-call]
    except Exception as error:  # Dask raises all kinds for an address or for TLS settings
        cause = " ".join(str(error.__cause__ or error).split()).rpartition(">: ")[2] or type(error).__name__
        raise UnspoolError(
            f"cannot reach a Dask scheduler at {address} ({cause}); check the address, and Dask's TLS settings"
        ) from None


def _check_workers(client: Any, address: str) -> None:
    versions = client.run(pkgutil.resolve_name, "unspool.model.version:VERSION", on_error="return")
    versions = {name: each for name, each in versions.items() if not isinstance(each, OSError)}  # it is just dying
    if not versions:
        raise UnspoolError(f"the cluster at {address} has no workers; start some with `dask worker {address}`")
    for name, version in versions.items():
        if version != VERSION:
            raise worker.other_version(name, version if isinstance(version, str) else None, VERSION)


def _sweep(client: Any, ledger: Ledger, *, is_over: bool) -> None:
    if gone := ledger.sweep(is_over=is_over):
        client.run(worker.forget, gone, on_error="ignore")
