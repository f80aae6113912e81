"""A position in a run that can move both ways. Going back replays from a checkpoint, or else from the start."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from typing import Any

from unspool.analysis import content, steps, views
from unspool.analysis.inspection import Frame, Inspection, Variable
from unspool.analysis.memory import Holders, changes_between, frames_of, variables_of
from unspool.capture.rewind.channel import END, START, Message
from unspool.experiments import whereabouts
from unspool.experiments.program import Program
from unspool.experiments.replay import replay_routes
from unspool.experiments.rewind.places import BEFORE, Places, index_of
from unspool.experiments.rewind.tape import Ended, OnPlace, Prompt, Tape
from unspool.model.errors import UnspoolError
from unspool.model.run import Step

_WINDOW = ("model", "system", "messages", "tools", "parameters", "body")
_KEEP_EVERY = 4  # steps between checkpoints, on the way to a step that is not known yet


class Rewinder:
    """A move that fails raises `Ended` and leaves `place` as it was; the next look replays up to there again.

    `options` are those of `Tape`.
    """

    def __init__(
        self, program: Program, routes: Mapping[str, str], prompt: Prompt | None = None, **options: Any
    ) -> None:
        self.places = Places(program.run)
        self.place = START
        self.printed = ""  # by the program, during the last move forwards
        self._program, self._prompt, self._options = program, prompt, options
        self._routes = replay_routes(program, routes)
        self._rerun: list[str] = []
        self._tape: Tape | None = None
        self._has_started = False
        self._memories: dict[str, Holders] = {}  # as this replay had them
        self._put_off: str | None = None  # the place last reached from a checkpoint, with no look at the step before

    def close(self) -> None:
        tape, self._tape, self._memories = self._tape, None, {}
        if tape:
            tape.close()

    @property
    def tape(self) -> Tape:
        """The replay, held at `place`."""
        if self._tape is None:
            with self._guarded():
                self._reach(self.place)
        assert self._tape
        return self._tape

    @property
    def warnings(self) -> list[str]:
        reruns = [f"the tool {name} ran again, under the seal, to reach a step inside it" for name in self._rerun]
        return [*self.tape.warnings, *reruns]

    def go(self, place: str) -> None:
        is_forwards = self.place == START or self.places.rank(place) > self.places.rank(self.place)
        with self._guarded():
            shown = len(self._tape.output) if self._tape else 0
            is_news = is_forwards and (self._tape is not None or self.place == START)
            self._reach(place, heeding=is_news)
            self.place = place
            self.printed = self.tape.output[shown:] if is_news else ""

    def run_until(self, condition: str) -> bool:
        """Go on to the first later top-level step at which it holds, or else to the end."""
        with self._guarded():
            tape, rank = self.tape, self.places.rank(self.place)
            shown, tape.heeds_breakpoints = len(tape.output), True
            # The first step is later than `BEFORE`, but begins at the same moment.
            place = tape.place if self.place == BEFORE else tape.advance() if tape.place != END else END
            while not (found := self.places.rank(place) > rank and self._holds(tape, condition)) and place != END:
                place = self._scan(tape)
            self.place, self.printed, self._memories = place, tape.output[shown:], {}
        return found

    def back_until(self, condition: str) -> bool:
        """Go back to the last earlier top-level step at which it holds. If there is none, stay."""
        rank, found = self.places.rank(self.place), []
        earlier = {number for number in self.places.top_level if self.places.rank(number) < rank}
        if not earlier:
            return False
        with self._guarded():
            # Stretch by stretch, the latest first. Concurrent steps may begin in another order than their numbers'.
            while earlier:
                tape = self._rewind([max(earlier, key=self.places.rank)])
                stretch = earlier - (tape.passed - {tape.place})
                earlier -= stretch
                while True:
                    if tape.place in stretch and self._holds(tape, condition):
                        found.append(tape.place)
                    if stretch <= tape.passed or tape.place == END:
                        break
                    tape.advance()
                earlier = {each for each in earlier if all(int(each) > int(other) for other in found)}
            place = max(found, key=self.places.rank, default=self.place)
            self._reach(place)
        self.place, self.printed = place, ""
        return bool(found)

    def evaluate(self, expressions: Sequence[str], frame: int = 0) -> list[Message]:
        with self._guarded():
            return list(self.tape.evaluate(expressions, frame=frame, opened=True)["results"])

    def enter_pdb(self, frame: int) -> None:
        with self._guarded():
            if self._put_off == self.place:
                self._recall_previous()  # later, the way back there would undo what is typed
            self.tape.ask("pdb", frame=frame)
            self._memories.pop(self.tape.place, None)  # variables may have been set

    def frames(self) -> list[Frame]:
        with self._guarded():
            return frames_of(self._holders(self.tape))

    def memory(self) -> list[Variable]:
        with self._guarded():
            return variables_of(self._holders(self.tape))

    def context(self) -> tuple[int | str | None, dict[str, Any] | None]:
        """The model call that counts here, and its context window. A body that cannot be parsed stays whole."""
        if (model := self.places.model_call(self.place)) is None:
            return None, None
        asked = content.request_view(self.recorded(model.number))
        return index_of(model.number), {name: asked[name] for name in _WINDOW if name in asked}

    def call(self) -> views.Step | None:
        return steps.outline(self.recorded(self.place), {}) if self.place in self.places.steps else None

    def recorded(self, number: str) -> Step:
        """With its outcomes, which an outline lacks."""
        step = self._program.file.step(int(number.partition(".")[0]))
        while step and step.number != number:
            step = next(child for child in step.children if f"{number}.".startswith(f"{child.number}."))
        assert step
        return step

    def inspection(self) -> Inspection:
        previous = self.places.previous(self.place)
        with self._guarded():
            self._recall_previous()
            now, before = self._holders(self.tape), self._memories.get(previous or "")
        context_step, context = self.context()
        return Inspection(
            step=index_of(self.place),
            call=self.call(),
            frames=frames_of(now),
            memory=variables_of(now),
            changes=changes_between(before or [], now),
            changed_since=index_of(previous) if previous and before is not None else None,
            context=context,
            context_step=context_step,
            output=self.tape.output,
            warnings=self.warnings,
        )

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """After a divergence or Ctrl-C, nobody knows where the program stands."""
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _restart(self) -> Tape:
        self.close()
        program = self._as_it_is_now() if self._has_started else self._program
        self._has_started = True
        self._tape = Tape(program, self._routes, prompt=self._prompt, **self._options)
        return self._tape

    def _as_it_is_now(self) -> Program:
        """The code may have been edited since the first replay."""
        program = self._program
        if program.recorded_code:
            return program
        changed = whereabouts.changed_sources(program.run, program.root)
        return replace(program, changed=changed, edited=program.edited or bool(changed))

    def _rewind(self, before: Collection[str]) -> Tape:
        """A replay that is beyond none of these places."""
        if not (self._tape and self._tape.go_back(before)):
            return self._restart()
        self._memories, self._tape.heeds_breakpoints = {}, False
        return self._tape

    def _recall_previous(self) -> None:
        """Have the memory of the step before, for `changes`."""
        previous = self.places.previous(self.place)
        if previous and previous in self.tape.passed and previous not in self._memories:
            self._rewind([previous, self.place])
            self._reach(self.place)

    def _reach(self, place: str, *, heeding: bool = False) -> None:
        tape = self._tape or self._restart()
        previous = self.places.previous(place) if place != START else None
        if place in tape.skipped:
            self._rerun_tools_around(place, sealed=tape.is_sealed)
            tape, heeding = self._restart(), False
        elif self._is_behind(tape, place):
            tape, heeding = self._restart() if place == BEFORE else self._rewind([place]), False
            self._put_off = None if tape.place == START else place
            previous = None if self._put_off else previous
        tape.heeds_breakpoints, stops = heeding, self._checkpoints_before(place, tape.skipped)
        while not self._is_at(tape, place):
            if tape.place == END:
                raise UnspoolError(
                    f"the replay ended without step {place}, which is incidental or was cut off; give another step"
                )
            if tape.place == previous:
                self._holders(tape)
            if tape.place in stops:
                tape.keep()
            tape.advance()
        self._memories = {each: found for each, found in self._memories.items() if each in (previous, tape.place)}

    def _checkpoints_before(self, place: str, skipped: set[str]) -> set[str]:
        """1, 2, 4, 8, … steps before it, so that going back costs about as much as the way back is long."""
        order = [step.number for step in self._program.run.steps.values() if step.number not in skipped]
        way = list(takewhile(place.__ne__, order)) if place not in (START, BEFORE) else []
        return {way[-(1 << power)] for power in range(len(way).bit_length())}

    @staticmethod
    def _scan(tape: Tape) -> str:
        if len(tape.passed) % _KEEP_EVERY == 1:
            tape.keep()
        return tape.advance()

    @staticmethod
    def _is_at(tape: Tape, place: str) -> bool:
        return len(tape.passed) == 1 if place == BEFORE else tape.place == place

    def _is_behind(self, tape: Tape, place: str) -> bool:
        return len(tape.passed) > 1 if place == BEFORE else place in tape.passed and place != tape.place

    def _rerun_tools_around(self, place: str, *, sealed: bool) -> None:
        for tool in self.places.enclosing(place):
            if self._routes.get(tool.name) == "rerun":
                continue
            if self._routes.get(tool.name) == "recorded" or not sealed:
                raise UnspoolError(
                    f"step {place} is inside the tool {tool.name}, which is answered from the record;"
                    f" give --tool {tool.name}=rerun to run it again"
                )
            self._routes[tool.name] = "rerun"
            self._rerun.append(tool.name)

    def _holders(self, tape: Tape) -> Holders:
        if tape.place not in self._memories:
            answer = tape.ask("memory")
            if "failed" in answer:
                raise UnspoolError("reading the program's variables crashed; look at single ones with `unspool watch`")
            self._memories[tape.place] = answer["holders"]
            for holder in answer["holders"] if tape.place == END else ():
                holder["waiting"] = False
        return self._memories[tape.place]

    @staticmethod
    def _holds(tape: Tape, condition: str) -> bool:
        return "." not in tape.place and bool(tape.evaluate([condition])["results"][0]["holds"])


def inspect_at(program: Program, place: str, routes: Mapping[str, str], on_place: OnPlace | None = None) -> Inspection:
    rewinder = Rewinder(program, routes, to_the_end=place == END, on_place=on_place)
    try:
        rewinder.go(place)
        inspection = rewinder.inspection()
        if place == END and not (verdict := rewinder.tape.finish()).identical:
            raise Ended(verdict)
        return inspection
    except Ended as ended:
        return Inspection(step=index_of(place), verdict=ended.verdict)
    finally:
        rewinder.close()
