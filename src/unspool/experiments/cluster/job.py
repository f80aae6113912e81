"""The process in which a worker runs one job: in its copy of the client's folder, with a store that is thrown away."""

from __future__ import annotations

import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.connection import Connection
from pathlib import Path

from unspool.experiments.cluster import metering, runs, translation, wanting
from unspool.experiments.cluster.messages import Done, Order, Reply
from unspool.experiments.cluster.mirror import Mirror
from unspool.model.errors import UnspoolError
from unspool.store.folder import SUFFIX, Store


def main(descriptor: int, folder: Path) -> None:
    threading.Thread(target=_end_with_the_worker, daemon=True).start()
    os.set_inheritable(descriptor, False)
    line = Connection(descriptor)
    order, mirror = line.recv()

    def report(calls: int, tokens: int) -> tuple[int, int]:
        line.send((calls, tokens))
        return line.recv()  # type: ignore[no-any-return]

    if order.forks:
        metering.report_to(report)
    _move_in(order, mirror, folder / "store")
    line.send(_run(order, mirror, folder))
    os.killpg(0, signal.SIGKILL)


def _end_with_the_worker() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def _move_in(order: Order, mirror: Mirror, store: Path) -> None:
    os.chdir(mirror.of(order.site.directory))
    os.environ |= {"UNSPOOL_STORE": str(store), "PWD": os.getcwd()}
    if folders := [str(mirror.of(each)) for each in order.site.import_folders]:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")]))
    sys.path += [*folders, os.getcwd()]  # for a check that is a function


def _run(order: Order, mirror: Mirror, folder: Path) -> Reply:
    store, site = Store(folder / "store"), order.site
    places: dict[str, Path] = {}  # of the runs, by the client's paths

    def here(text: str) -> str:
        if text == site.python:
            return sys.executable
        return str(places.get(text) or (mirror.of(text) if text.startswith("/") else text))

    with ExitStack() as stack:
        try:
            wanting.take(order, mirror)
            for name, content in order.case_files.items():
                mirror.write(name, content)
                if name.endswith(SUFFIX):
                    stack.callback(mirror.of(name).unlink, missing_ok=True)
            for number, run in enumerate(order.runs):
                places[run.path] = stack.enter_context(runs.placed(run, order, store, folder / str(number)))
            if lack := wanting.lacking(order, mirror, list(places.values())):
                return lack
            function, job = _loaded(order.call, here, store)
            outcome = function(job)
        except UnspoolError as error:
            outcome = error
        theirs = {str(path): name for name, path in places.items()}
        theirs |= {str(store.path): site.store or "the store", str(mirror.top): ""}
        now = {name: mirror.of(name).read_bytes() for name in order.case_files}
        return Done(
            outcome=_for_the_client(outcome, theirs),
            branches={
                path.stem: path.read_bytes() for path in map(store.path_of, store.ids()) if str(path) not in theirs
            },
            case_files={name: content for name, content in now.items() if content != order.case_files[name]},
            trusted=[run.path for run in order.runs if runs.became_trusted(run, store, places.get(run.path))],
        )


def _loaded(call: bytes, here: Callable[[str], str], store: Store) -> tuple[Callable[[object], object], object]:
    try:
        return translation.loads(call, here, store)  # type: ignore[no-any-return]
    except (ImportError, AttributeError) as error:
        raise UnspoolError(f"a worker cannot load the job ({error}); give the check as file.py:function") from None


def _for_the_client(outcome: object, theirs: dict[str, str]) -> bytes:
    ours = re.compile("|".join(map(re.escape, sorted(theirs, key=len, reverse=True))))
    marked = translation.dumps(outcome, lambda text: bool(ours.search(text)))
    translated = translation.loads(marked, lambda text: ours.sub(lambda found: theirs[found[0]], text))
    return translation.dumps(translated, lambda _: False)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
