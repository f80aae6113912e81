"""Planning and growing a trial's fork, here or on a cluster. The check is left to the caller."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from unspool.analysis import content
from unspool.experiments.answers import recorded_answers
from unspool.experiments.cluster.metering import budget_for
from unspool.experiments.forks.api import program_for
from unspool.experiments.forks.growing import grow
from unspool.experiments.forks.imported.record import USER
from unspool.experiments.forks.options import ForkOptions
from unspool.experiments.forks.overrides import Canned
from unspool.experiments.forks.plan import Plan, plan_fork
from unspool.experiments.forks.points import ForkPoints
from unspool.experiments.parallel import Lost, Needs, map_jobs
from unspool.experiments.program import Program
from unspool.experiments.root_cause.search.redoing import Repair, route_of
from unspool.model.errors import UnspoolError
from unspool.model.forked import Forked
from unspool.model.run import Recording, Step
from unspool.store.folder import Store
from unspool.store.reader import RunFile

if TYPE_CHECKING:
    from unspool.experiments.cluster.client import Cluster

_MODEL_CHANGES = ("model", "base_url", "key_env")


class Grown(NamedTuple):
    """With no `branch`, `said` is why the fork could not be planned, or was lost. `live` is what it may really call."""

    branch: Forked | None = None
    said: str = ""
    is_lost: bool = False
    live: tuple[str, ...] = ()
    repeats_answers: bool = False
    calls: int = 0
    tokens: int = 0


@dataclass(frozen=True)
class Forker:
    """`run` is loaded whole."""

    program: Program
    run: Recording
    points: ForkPoints | None = None

    def fork(self, step: Step, repair: Repair | None, options: ForkOptions, name: str | None) -> Grown:
        """With no `name`, it is only planned."""
        try:
            plan = self._plan(step, repair, options.copy())
        except UnspoolError as error:  # from some steps there is no going on, as in a trace with gaps
            return Grown(said=str(error))
        repeats_answers = bool(plan.answers or (plan.record and plan.record.replies))
        grown = Grown(live=tuple(_live_in(plan)), repeats_answers=repeats_answers)
        if name is None:
            return grown
        plan = replace(plan, is_quiet=True, points=self.points, budget=budget_for(plan.options))
        branch = grow(plan, name=name, capture=True, has_stdin=False)
        return grown._replace(branch=branch, calls=plan.budget.calls, tokens=plan.budget.tokens)

    def _plan(self, step: Step, repair: Repair | None, options: ForkOptions) -> Plan:
        target = repair.target if repair else step
        later = [each for each in self.run.steps.values() if each.started >= target.started]
        if not any(each.kind == "model" for each in later):
            for name in _MODEL_CHANGES:
                options.pop(name, None)  # type: ignore[misc]
        if "imported" in self.run.header:
            options["routes"] = {USER: "recorded", **options.get("routes", {})}
        if repair:
            options["result"] = None
        plan = plan_fork(self.program, target.number, options, self.run)
        if repair:
            _give_outcome(plan, repair)
        if not plan.record and not _live_in(plan):  # a recorded "yes" must not approve something real and new
            plan.answers += recorded_answers(plan.cut.later)
        return plan


@dataclass(frozen=True, kw_only=True)
class _Job:
    """Steps go by their ids. A `repair` has its target, its donor, and whether that is in the `good` run."""

    path: Path
    good: Path | None
    store: Store
    step: int
    repair: tuple[int, int, bool] | None
    options: ForkOptions
    name: str | None


@dataclass(frozen=True)
class ClusterForker:
    """The workers plan the forks too, since it is they who have the providers' keys."""

    cluster: Cluster
    program: Program
    run: Recording
    good: Path | None
    acts: bool

    def fork(
        self, step: Step, repair: Repair | None, options: ForkOptions, name: str | None, times: int
    ) -> list[Grown]:
        donor = repair and (repair.target.id, repair.donor.id, self.run.steps.get(repair.donor.id) is not repair.donor)
        path, is_recorded = self.program.path, self.program.recorded_code
        good = self.good if donor and donor[2] else None
        options = options | ForkOptions(recorded_code=is_recorded)
        job = _Job(
            path=path, good=good, store=self.program.store, step=step.id, repair=donor, options=options, name=name
        )
        runs = (path, good) if good else (path,)
        needs = Needs(runs=runs, recorded_code=is_recorded, forks=True, acts=self.acts and name is not None)
        return map_jobs(_fork, [job] * times, needs=lambda _: needs, if_lost=_lost, cluster=self.cluster)


def _fork(job: _Job) -> Grown:
    with program_for(job.path, job.options | ForkOptions(store=job.store.path)) as program:
        run = program.file.load()
        with _repair(job, run) as repair:
            return Forker(program, run).fork(run.steps[job.step], repair, job.options, job.name)


@contextmanager
def _repair(job: _Job, run: Recording) -> Iterator[Repair | None]:
    with ExitStack() as stack:
        donors = stack.enter_context(RunFile(job.good)).load() if job.good else run
        yield job.repair and Repair(run.steps[job.step], run.steps[job.repair[0]], donors.steps[job.repair[1]], "")


def _lost(_: _Job, lost: Lost) -> Grown:
    return Grown(said=f"lost: {lost.reason}", is_lost=True, calls=lost.calls, tokens=lost.tokens)


def _live_in(plan: Plan) -> list[str]:
    """The tools, and the hosts other than a model's, that a fork calls for real."""
    models = {step.request["url"].split("/")[2] for step in plan.run.steps.values() if "://" in _model_url(step)}
    others = any(step.kind == "http" for step in plan.run.steps.values())
    hosts = [host for host, route in plan.routing.hosts.items() if route == "live" and (others or host not in models)]
    called = [step for step in plan.run.steps.values() if step.kind not in (*content.HTTP_KINDS, "human")]
    tools = [step.name for step in called if route_of(step, plan.routing) == "live"]  # what a pattern stands for
    return list(dict.fromkeys([*plan.routing.live_tools, *tools, *hosts]))


def _model_url(step: Step) -> str:
    return str(step.request.get("url", "")) if step.kind == "model" else ""


def _give_outcome(plan: Plan, repair: Repair) -> None:
    """As it was stored, with its types: the faulty result's are no guide."""
    donor = repair.donor
    if outcome := donor.outcome("result"):
        details = {name: donor.details[name] for name in ("role",) if name in donor.details}
        given = {"outcomes": [{"channel": "result", "value": outcome.value}], "state": "ok", "details": details}
        plan.overrides[repair.target.id], plan.options["result"] = given, content.result(donor)
    else:
        plan.overrides[repair.target.id] = Canned(status=content.head(donor)["status"], body=content.received(donor))
