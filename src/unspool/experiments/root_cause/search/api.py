"""From a run, its offline suspects and a check to the step whose redo turns the outcome."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace

from unspool.analysis import content
from unspool.analysis.intervals import wilson
from unspool.analysis.why.measured import Search, Trials
from unspool.analysis.why.views import Evidence, Suspect, Why
from unspool.experiments.checks import Check
from unspool.experiments.forks.api import program_for
from unspool.experiments.forks.imported.record import USER
from unspool.experiments.forks.options import ForkOptions
from unspool.experiments.forks.routing import plan_routes
from unspool.experiments.parallel import joining, may_act
from unspool.experiments.program import Program
from unspool.experiments.root_cause.search.redoing import flag_for, reruns
from unspool.experiments.root_cause.search.searching import Searcher
from unspool.experiments.root_cause.search.trying import Trial, Trier
from unspool.experiments.root_cause.spending import Audience, ExperimentOptions, OutOfBudget, fork_options
from unspool.model.run import Recording
from unspool.model.words import counted, some
from unspool.store.files import StrPath
from unspool.store.folder import Store
from unspool.store.reader import RunFile

_FURTHER = 200  # calls; a fork may go on where the run broke off, but one that loops must not use up the budget


def search(
    offline: Why,
    store: Store,
    run: StrPath,
    against: StrPath | None,
    check: Check,
    options: ExperimentOptions,
    audience: Audience,
) -> Why:
    """The offline ranking only says where to look first. Whatever no fork confirms is left as a hint."""
    path = store.resolve(run)
    hints = replace(offline, step=None, suspects=[replace(each, blamed=False) for each in offline.suspects])
    if check(path).is_good:
        return replace(hints, search=Search(result="passes", summary="the check passes on the recorded run"))
    given = fork_options(options) | ForkOptions(store=store.path)
    with ExitStack() as stack:
        program = stack.enter_context(program_for(path, given, audience.trust))
        if program.changed and "command" not in given:  # a fix in today's code would turn every fork
            program = stack.enter_context(program_for(path, given | ForkOptions(recorded_code=True), audience.trust))
            hints = replace(hints, notes=[*hints.notes, "the code has changed since, so the forks run it as it was"])
        good = stack.enter_context(RunFile(store.resolve(against))).load() if against else None
        recorded = program.file.load()
        routes = {name: route for name, route in given.get("routes", {}).items() if name != USER}
        routing = plan_routes(program, recorded, given | ForkOptions(routes=routes), configured=bool(program.argv))
        added = reruns(recorded, routing)
        given["routes"] = added | dict(given.get("routes", {}))
        searcher = Searcher(recorded, good, replace(routing, tools=added | routing.tools), offline.suspects)
        trier = stack.enter_context(closing(Trier(program, recorded, check, given)))
        if cluster := stack.enter_context(joining(options.get("cluster"), [program.project], store)):
            trier.use(cluster, store.resolve(against) if against else None, acts=may_act(routing.tools, routing.hosts))
        return _carry_out(hints, program, searcher, trier, options, audience)


def _carry_out(
    hints: Why, program: Program, searcher: Searcher, trier: Trier, options: ExperimentOptions, audience: Audience
) -> Why:
    live: list[str] = []
    if searcher.places:
        live = trier.live_from(searcher.places[0])
    elif searcher.repairs:
        live = trier.live_from(searcher.repairs[0].step, searcher.repairs[0])
    budget = searcher.allowance(options, live)
    trier.limit, trier.calls_each = budget.limit, options.get("max_calls", searcher.usual_calls + _FURTHER)
    if options.get("dry_run") or (budget.expected.forks and not audience.approve(budget)):
        allow = _flags(searcher, [], hints) if program.argv else []
        return replace(hints, search=Search(result="planned", summary="nothing was run", budget=budget, allow=allow))
    turn = lacking = None
    try:
        turn = searcher.search(trier, audience)
    except OutOfBudget as out:
        lacking = str(out)
    finally:
        trier.keep_only({turn.branch if turn else None})
    rows = _rows(trier.trials)
    found = Search(result="not found", summary="", budget=budget, spent=trier.spent, trials=rows)
    notes = [*hints.notes, *_notes(searcher, trier, turn)]
    if turn is None and not lacking:
        notes += _ways_on(searcher, trier.trials, has_code=bool(program.argv))
    if turn is None:
        summary = _summary(searcher, trier.trials)
        if lacking:
            found = replace(found, result="undecided")
            summary = f"the budget ran out, so raise {lacking}" + f"; so far, {summary}" * bool(trier.trials)
        allow = _flags(searcher, trier.trials, hints) if program.argv else []
        return replace(hints, notes=notes, search=replace(found, summary=summary, allow=allow))
    suspect = _suspect(searcher.run, turn, rows, hints.suspects)
    found = replace(found, result="turned", summary=suspect.reason, branch=turn.branch, branch_name=turn.name)
    others = [each for each in hints.suspects if each.step != turn.step]
    return replace(hints, step=turn.step, suspects=[suspect, *others], notes=notes, search=found)


def _rows(trials: list[Trial]) -> list[Trials]:
    rows = []
    for step, repair in sorted({(each.step, each.repair) for each in trials}, key=lambda key: (key[0], not key[1])):
        verdicts = [each.verdict for each in trials if (each.step, each.repair) == (step, repair)]
        good, bad, broken = (verdicts.count(verdict) for verdict in ("good", "bad", "broken"))
        low, high = (round(end, 3) for end in wilson(good, good + bad))
        rows.append(Trials(step=step, repair=repair, good=good, bad=bad, broken=broken, low=low, high=high))
    return rows


def _suspect(run: Recording, turn: Trial, rows: list[Trials], hints: list[Suspect]) -> Suspect:
    def fact(row: Trials) -> Evidence:
        how = f"given the result of {row.repair}" if row.repair else "redone from here"
        return Evidence(
            step=row.step, text=f"{how}, the run is good in {row.good} of {counted(row.good + row.bad, 'fork')}"
        )

    at = next(at for at, row in enumerate(rows) if (row.step, row.repair) == (turn.step, turn.repair))
    after = [row for row in rows[at + 1 :] if not row.repair and row.good + row.bad][:1]
    step, known = run.top_level[turn.step - 1], next((each for each in hints if each.step == turn.step), None)
    reason = f"the outcome turns when it is {'repaired' if turn.repair else 'redone'}"
    return Suspect(
        step=turn.step,
        kind=content.kind_of(step),
        name=step.name,
        finding="turned",
        reason=reason + (f"; {known.reason}" if known else ""),
        score=max([1.0, *(each.score for each in hints)]),
        blamed=True,
        evidence=[*map(fact, [rows[at], *after]), *(known.evidence if known else ())],
    )


def _summary(searcher: Searcher, trials: list[Trial]) -> str:
    good = [each.step for each in trials if each.verdict == "good"]
    bad = [each.step for each in trials if each.verdict == "bad" and not each.repair]
    if not trials:
        return "no step can be redone or repaired"
    if good:
        turned = f"{len(good)} of {counted(len(trials), 'fork')} turned, the latest from step {max(good)}"
        return f"{turned}, but no one step is shown to account for it"
    if not any(each.verdict == "bad" for each in trials):
        return "no fork could be judged"
    if searcher.blocked and bad:
        return f"no fork from step {min(bad)} on turned the outcome, and those up to step {searcher.blocked[-1]} broke"
    return "no fork turned the outcome"


def _flags(searcher: Searcher, trials: list[Trial], hints: Why) -> list[str]:
    """Those that stopped forks asked for, then those of the suspects, then the rest."""
    rank = {each.step: at for at, each in enumerate(hints.suspects)}
    unseen = sorted(searcher.unseen, key=lambda step: rank.get(int(step.number), len(rank)))
    asked = [flag for each in trials for flag in each.allow]
    return list(dict.fromkeys([*asked, *filter(None, map(flag_for, unseen))]))


def _notes(searcher: Searcher, trier: Trier, turn: Trial | None) -> Iterator[str]:
    broken = [each for each in trier.trials if each.verdict == "broken"]
    if broken:
        latest = max(broken, key=lambda each: each.step)
        yield f"{counted(len(broken), 'fork')} gave no verdict, such as the one from step {latest.step}: {latest.said}"
    if trier.repeats_answers and trier.trials:
        yield "the forks were given the answers that people gave in the recording, in their order"
    if turn:
        later = (int(step.number) for step in searcher.places if int(step.number) > turn.step)
        end = next(later, len(searcher.run.top_level) + 1)
        passed = [step.number for step in searcher.unseen if turn.step < int(step.number) < end]
        if passed and not turn.repair:
            yield f"the record answers step {some(passed)}, so the redo may only have gone round a bad result there"
    elif said := next((each.said for each in reversed(trier.trials) if each.verdict == "bad" and each.said), None):
        yield f"the check last said: {said}"


def _ways_on(searcher: Searcher, trials: list[Trial], *, has_code: bool) -> Iterator[str]:
    if names := list(dict.fromkeys(step.name for step in searcher.unseen)):
        way_out = "give a good run with --against" + ", or the agent's command after --" * (not has_code)
        yield f"the record answered these, so a bad result of theirs came again; to repair it, {way_out}: {some(names)}"
    if searcher.untried_repairs:
        yield f"{counted(searcher.untried_repairs, 'less likely repair')} went untried"
    if trials and all(each.verdict == "bad" for each in trials):
        yield "a fault in the code, the prompt or the input is in every fork; try a change with `unspool fork`"
