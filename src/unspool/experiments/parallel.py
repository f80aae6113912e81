"""The one way in which independent jobs are spread out: over this machine's cores, or over a cluster."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from unspool.experiments.warm.pool import keeping_warm
from unspool.model.errors import UnspoolError
from unspool.store.folder import Store

if TYPE_CHECKING:
    from unspool.experiments.cluster.client import Cluster

Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a job needs on another machine, beside the project's code.

    `runs` are files, of which the first is run again. `case` is a case's folder, and `files` are read as they are
    today. A job that `forks` may make live model calls. One that `acts` may have an effect outside, so it starts once.
    """

    runs: tuple[Path, ...] = ()
    case: Path | None = None
    files: tuple[str, ...] = ()
    recorded_code: bool = False
    forks: bool = False
    acts: bool = False


class Lost(NamedTuple):
    """Why a job on a cluster has no result, and what it is known to have spent."""

    reason: str
    calls: int = 0
    tokens: int = 0


def may_act(*routes: Mapping[str, str]) -> bool:
    """Whether any of these routes of tools or hosts leads outside."""
    return any(str(route).partition(":")[0] in ("live", "sandbox") for table in routes for route in table.values())


@contextmanager
def joining(address: str | None, projects: Iterable[Path], store: Store | None = None) -> Iterator[Cluster | None]:
    """The cluster at this address, which has the code of these projects until the block ends. With no address, None."""
    if address is None:
        yield None
        return
    if not isinstance(address, str) or not address.strip():
        raise UnspoolError(f"the cluster cannot be {address!r}; give its scheduler's address, such as tcp://HOST:8786")
    if find_spec("distributed") is None:
        raise UnspoolError("--cluster needs Dask; install Unspool with its extra `cluster`")
    from unspool.experiments.cluster.client import connected

    with connected(address, list(dict.fromkeys(projects)), store) as cluster:
        yield cluster


def map_jobs(
    function: Callable[[Job], Result],
    jobs: Iterable[Job],
    *,
    needs: Callable[[Job], Needs],
    if_lost: Callable[[Job, Lost], Result],
    cluster: Cluster | None = None,
    workers: int | None = None,
    on_result: Callable[[Result], object] | None = None,
) -> list[Result]:
    """The results in the order of the jobs. `on_result` gets each as it comes, in the caller's thread.

    `function` is a top-level one, and it, the jobs and the results can be pickled. It must leave the working
    folder and the environment alone: a job's real work is in a child process, so here the workers are threads.
    The first error is raised once the running jobs have ended, and no other job begins.
    Only a cluster asks for `needs`, and for the result that stands for a lost job.
    """
    if workers is not None and workers < 1:
        raise UnspoolError(f"there cannot be {workers} workers; give 1 or more")
    if cluster:
        return cluster.map(function, jobs, needs=needs, if_lost=if_lost, at_a_time=workers, on_result=on_result)
    jobs, workers = list(jobs), workers or _cores()
    with keeping_warm(len(jobs), workers):
        threads = ThreadPoolExecutor(workers)
        try:
            futures = [threads.submit(copy_context().run, function, job) for job in jobs]
            for future in as_completed(futures):
                result = future.result()
                if on_result:
                    on_result(result)
            return [future.result() for future in futures]
        finally:
            threads.shutdown(cancel_futures=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
