"""An expression's value at every step, from one replay."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from difflib import get_close_matches

from unspool.analysis.inspection import Watch, WatchedValue
from unspool.capture.rewind.channel import END, Message
from unspool.experiments.program import Program
from unspool.experiments.replay import replay_routes
from unspool.experiments.rewind.places import Places, index_of
from unspool.experiments.rewind.tape import Ended, OnPlace, Tape, checked
from unspool.model.errors import UnspoolError


def expressions_of(expression: str | None, until: str | None) -> list[str]:
    """The first is the one to show, and with `until` the last is the condition."""
    if expression is None and until is None:
        raise UnspoolError("there is nothing to watch; give an expression, a condition with --until, or both")
    return [checked(each) for each in (expression, until) if each is not None]


def watch_over(
    program: Program,
    expressions: list[str],
    routes: Mapping[str, str],
    *,
    until: bool,
    nested: bool,
    end: bool,
    on_place: OnPlace | None = None,
) -> Watch:
    places, found, verdict = Places(program.run), None, None
    wanted = {*(places.steps if nested else places.top_level), *([END] if end else [])}
    results: dict[str, list[Message]] = {}
    names: set[str] = set()
    unresolved = set(range(len(expressions)))
    with closing(Tape(program, replay_routes(program, routes), to_the_end=end, on_place=on_place)) as tape:
        try:
            while found is None or found == END:  # what the end shows is true only if the verdict says so
                if (place := tape.advance()) in wanted:
                    answer = tape.evaluate(expressions, names=bool(unresolved))
                    row = results[place] = answer["results"]
                    names.update(answer["names"])
                    unresolved -= {at for at, each in enumerate(row) if each["value"] is not None}
                    found = place if until and row[-1]["holds"] else None
        except Ended as ended:
            verdict = ended.verdict
            if not verdict.identical:
                results.pop(END, None)
                found = None
        rows = {place: _row(places, place, row[0], row[-1] if until else None) for place, row in results.items()}
        for place in wanted & tape.skipped:
            if place.partition(".")[0] in rows and places.rank(place) < places.rank(found or END):
                rows[place] = _skipped(places, place, tape.skipped)
        if verdict and verdict.identical:
            for place in wanted - rows.keys():
                rows[place] = _row(places, place, {"reason": "the replay did without this step"})
        problems = (
            _problem(expressions[at], [row[at] for row in results.values()], names) for at in sorted(unresolved)
        )
        return Watch(
            values=[rows[place] for place in sorted(rows, key=places.rank)],
            found=None if found is None else index_of(found),
            problem=next(problems, None) if results else None,
            warnings=tape.warnings,
            verdict=verdict,
        )


def _row(places: Places, place: str, shown: Message, condition: Message | None = None) -> WatchedValue:
    step = places.steps.get(place)
    return WatchedValue(
        step=index_of(place),
        value=shown.get("value"),
        reason=shown["reason"],
        holder=shown.get("holder"),
        holds=condition["holds"] if condition else None,
        kind=step.kind if step else None,
        name=step.name if step else None,
    )


def _skipped(places: Places, place: str, skipped: set[str]) -> WatchedValue:
    tool = [step for step in places.enclosing(place) if step.number not in skipped][-1].name
    return _row(places, place, {"reason": f"{tool} was answered from the record; add --tool {tool}=rerun"})


def _problem(expression: str, results: list[Message], names: set[str]) -> str:
    if failure := next((each for each in reversed(results) if not each["missing"]), None):
        return (
            f"`{expression}` has no value at any step ({failure['reason']}); see the variables with `unspool inspect`"
        )
    missing = [each["missing"] for each in results]
    name = next((each for each in missing if each not in names), None)
    if name is None:
        return f"the names in `{expression}` are never defined at the same step; watch them one by one"
    nearest = get_close_matches(name, names, n=1)
    usual = "see those that are with `unspool inspect`, or try --end; for a tool's own, --nested --tool NAME=rerun"
    way_out = f"did you mean `{nearest[0]}`?" if nearest else usual
    return f"the name `{name}` is not defined at any step; {way_out}"
