"""One trial: a fork, and the check's verdict on it. The store is left with at most one of their branches."""

from __future__ import annotations

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from unspool.analysis import content
from unspool.analysis.why.measured import Cost
from unspool.engine.forks.cut import has_failed
from unspool.experiments.checks import Check
from unspool.experiments.forks.options import ForkOptions
from unspool.experiments.forks.points import ForkPoints
from unspool.experiments.program import Program
from unspool.experiments.root_cause.search.forking import ClusterForker, Forker, Grown
from unspool.experiments.root_cause.search.redoing import Repair, departure
from unspool.experiments.root_cause.spending import MAX_TOKENS, OutOfBudget
from unspool.model.errors import UnspoolError
from unspool.model.forked import Forked
from unspool.model.run import Recording, Step
from unspool.store.folder import Store
from unspool.store.reader import RunFile

if TYPE_CHECKING:
    from unspool.experiments.cluster.client import Cluster

_ITS_OWN_DOING = (400, 413)  # a request that is too long, or not valid
_ENDING_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}


@dataclass(frozen=True, kw_only=True)
class Trial:
    """`said` is why it broke, or the check's word. `departure` is where its branch first differs from the run."""

    step: int
    repair: str | None
    verdict: Literal["good", "bad", "broken"]
    said: str = ""
    allow: list[str] = field(default_factory=list)
    was_refused: bool = False
    departure: int | None = None
    branch: str | None = None
    name: str | None = None


class _NotingStore(Store):
    """It knows the runs that were begun through it, also one that Ctrl-C cut short."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.begun: set[str] = set()

    @contextmanager
    def new_run(self, run_id: str | None = None) -> Iterator[tuple[str, Path]]:
        with super().new_run(run_id) as made:
            self.begun.add(made[0])
            yield made


class Trier:
    """`run` is loaded whole. `limit` is shared by all trials, and one of them may make `calls_each` live calls."""

    def __init__(self, program: Program, run: Recording, check: Check, options: ForkOptions) -> None:
        self.trials: list[Trial] = []
        self.limit, self.spent, self.calls_each = Cost(), Cost(), 0
        self.repeats_answers = False
        self._store = _NotingStore(program.store)
        self._run, self._check, self._options = run, check, options
        self._points = ForkPoints()
        self._here = Forker(replace(program, store=self._store), run, self._points)
        self._elsewhere: ClusterForker | None = None

    def close(self) -> None:
        self._points.close()

    def use(self, cluster: Cluster, good: Path | None, *, acts: bool) -> None:
        """`good` is the run that repairs may come from, and `acts` says whether a fork may have an effect outside."""
        cluster.store = self._store
        self._elsewhere = ClusterForker(cluster, self._here.program, self._run, good, acts)

    def live_from(self, step: Step, repair: Repair | None = None) -> list[str]:
        """The tools and hosts that a fork from here calls for real. Raises what `fork` would refuse."""
        (planned,) = self._fork(step, repair, None, 1)
        if planned.said:
            raise UnspoolError(planned.said)
        return list(planned.live)

    def attempt(self, step: Step, repair: Repair | None = None, *, times: int = 1) -> list[Trial]:
        """One trial, or on a cluster up to `times` of them side by side."""
        if self.spent.forks >= self.limit.forks:
            raise OutOfBudget("--max-forks")
        self._check_calls_and_tokens()
        header, number = self._run.header, int(step.number)
        name = f"{header.get('name') or header['id']}-{'repair' if repair else 'redo'}-{number}"
        name = "".join(filter(str.isprintable, name))
        forks, known = self._fork(step, repair, name, self._side_by_side(times)), len(self.trials)
        for grown in forks:
            calls, tokens = self.spent.calls + grown.calls, self.spent.tokens + grown.tokens
            self.spent = Cost(forks=self.spent.forks + bool(grown.branch or grown.is_lost), calls=calls, tokens=tokens)
        for grown in forks:
            broken = Trial(step=number, repair=repair and repair.source, verdict="broken", said=grown.said)
            if grown.is_lost and self._elsewhere and self._elsewhere.acts:  # going on would do that again
                raise UnspoolError(f"the fork from step {number} is {grown.said}")
            if grown.branch:
                self.trials.append(self._judged(grown.branch, replace(broken, said=grown.branch.summary), name))
            else:
                self.trials.append(replace(broken, was_refused=not grown.is_lost))
        self.keep_only({each.branch for each in self.trials})
        return self.trials[known:]

    def keep_only(self, branches: set[str | None]) -> None:
        if others := self._store.begun - branches:
            self._store.remove(others)
            self._store.begun -= others

    def _check_calls_and_tokens(self) -> None:
        if self.spent.calls >= self.limit.calls:
            raise OutOfBudget("--max-calls")
        if self.spent.tokens >= self.limit.tokens:
            raise OutOfBudget("--max-tokens")

    def _side_by_side(self, wanted: int) -> int:
        """A trial too many must not act outside, nor leave the others less than they would have alone."""
        if self._elsewhere is None or self._elsewhere.acts or self.limit.tokens < MAX_TOKENS:
            return 1
        affordable = (self.limit.calls - self.spent.calls) // max(self.calls_each, 1)
        return max(min(wanted, affordable, self.limit.forks - self.spent.forks), 1)

    def _fork(self, step: Step, repair: Repair | None, name: str | None, times: int) -> list[Grown]:
        options = self._options.copy()
        options["max_calls"] = min(self.limit.calls - self.spent.calls, self.calls_each)
        options["max_tokens"] = max(self.limit.tokens - self.spent.tokens, 0) // times
        if self._elsewhere:
            forks = self._elsewhere.fork(step, repair, options, name, times)
        else:
            with _ended_by_signals():
                forks = [self._here.fork(step, repair, options, name)]
        self.repeats_answers |= any(each.repeats_answers for each in forks)
        return forks

    def _judged(self, branch: Forked, broken: Trial, name: str) -> Trial:
        step, repair = broken.step, broken.repair
        if branch.result == "stopped":
            self._check_calls_and_tokens()
            return replace(broken, allow=branch.allow[:1], was_refused=True)
        if branch.id is None:
            return broken
        with RunFile(path := self._store.path_of(branch.id)) as file:
            grown = file.load()
            if fault := self._fault(branch, grown):
                return replace(broken, said=fault)
            is_good, said = self._check(path)
            differs = departure(self._run, grown, step)
        if not is_good:
            return Trial(step=step, repair=repair, verdict="bad", said=said, departure=differs)
        return Trial(step=step, repair=repair, verdict="good", departure=differs, branch=branch.id, name=name)

    def _fault(self, branch: Forked, grown: Recording) -> str | None:
        """What makes a branch that ran to its end no fair trial."""
        if unreachable := next((each for each in branch.warnings if "could not be reached" in each), None):
            return unreachable
        asked = [step for step in grown.steps.values() if step.kind == "model" and step.origin == "live"]
        status = content.head(asked[-1]).get("status") if asked else None
        if asked and has_failed(asked[-1]) and status not in _ITS_OWN_DOING:
            return f"the model's provider failed ({content.raised(asked[-1]) or f'status {status}'})"
        return branch.summary if branch.exit_status and self._run.status == "ok" else None


@contextmanager
def _ended_by_signals() -> Iterator[None]:
    """The supervisor hands Ctrl-C on to the program, which may catch it. The search must end all the same."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    heard, told = socket.socketpair()
    with heard, told:
        told.setblocking(False)
        previous = signal.set_wakeup_fd(told.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous)
            with suppress(BlockingIOError):
                if _ENDING_SIGNALS.intersection(heard.recv(4096, socket.MSG_DONTWAIT)):
                    raise KeyboardInterrupt
