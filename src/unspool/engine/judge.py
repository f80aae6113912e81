"""Reaching a replay's verdict.

A divergence is not an exception: the process ends on the spot, so no `except` can hide it.
"""

from __future__ import annotations

import os
import sys
from _thread import RLock, allocate_lock, start_new_thread
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from time import monotonic
from typing import Any, NoReturn

from unspool.engine.gate import Gate
from unspool.engine.liveness import Idleness
from unspool.engine.matching import Request, describe
from unspool.engine.outputs import Outputs
from unspool.engine.playback import Playback
from unspool.engine.project import Project
from unspool.engine.scope import muted
from unspool.engine.script import Script, request_of
from unspool.formats.schemas import changed_schemas
from unspool.model.run import Site, Step
from unspool.model.verdict import Difference

_exit = os._exit
_TICK = 0.02
_SKIP_AFTER = 0.1  # seconds idle, beyond the recorded gap, before a turn that is not coming is passed over
_STALL_AFTER = 2.0  # likewise, before the replay is given up
_BUSY_STALL_AFTER = 30.0  # seconds at work without progress, beyond ten times the recorded gap


class Judge:
    def __init__(self, script: Script, gate: Gate, project: Project, report: Callable[[dict[str, Any]], None]) -> None:
        self.outputs = Outputs(script, project.site)
        self.fresh: Counter[str] = Counter()  # readings that the recording lacks
        self.overruled: set[str] = set()  # rerun tools whose recorded result was used in place of their own
        self.changed_files: set[str] = set()  # those served as recorded although today's differ
        self.cut_off: dict[str, None] = {}  # incidental requests that the recording has no answer for
        self.cut_off_at_start_up: dict[str, None] = {}
        self.warnings: list[str] = []
        self.pauses = 0  # while a debugger holds the program, it does not stall
        self._script, self._gate, self._project, self._report = script, gate, project, report
        self._playbacks: list[Playback] = []
        self._unmatched: Callable[[], NoReturn] | None = None
        self._lock = RLock()
        self._concluded = self.is_watching = False
        self._on_duty = allocate_lock()
        for turn in script.void_turns():
            gate.drop(turn)

    def play(self, step: Step) -> Playback:
        playback = Playback(step, self._script.turn_of, self._overrun)
        self._playbacks.append(playback)
        self._expect_a_crash()
        self._keep_pace()
        return playback

    def play_freely(self, step: Step) -> Playback:
        return Playback(step, None, self._overrun)

    def play_nothing(self, step: int) -> Playback:
        return Playback(Step(step, "", "", "", 0, 0.0, {}), self._script.turn_of, self._overrun)

    def watch(self) -> None:
        self._expect_a_crash()
        self._keep_pace()
        self.is_watching, self._on_duty = True, allocate_lock()
        self._on_duty.acquire()
        start_new_thread(self._watch, (self._on_duty.acquire,))

    def stop_watching(self) -> None:
        """Its thread ends in a moment. A checkpoint cannot have one."""
        self.is_watching = False
        self._on_duty.release()

    def unmatched(self, request: Request, lane: int, parent: int | None, site: Site | None) -> None:
        """The program asks for something that was not recorded. Returns only if that may lie beyond a cut."""
        if not self._script.is_cut_short:
            self._mismatch(request, lane, parent, site)
        self._unmatched = self._unmatched or (lambda: self._mismatch(request, lane, parent, site))
        self.beyond_the_record()

    def beyond_the_record(self) -> None:
        """The program needs something more. In a run that was cut short and is used up, that is its end."""
        if self._script.is_cut_short and self._gate.next_turn is None and not self._missing_steps():
            self.conclude(None)
            self._stop()

    def diverged(self, summary: str, **facts: Any) -> NoReturn:
        self._deliver("diverged", summary, **facts)
        self._stop()

    def not_captured(self, summary: str, advice: str, **facts: Any) -> NoReturn:
        self._deliver("not captured", summary, advice=advice, **facts)
        self._stop()

    def conclude(self, error: dict[str, Any] | None, exit_call: int = 0) -> None:
        """The program has ended, with this uncaught error or none."""
        script = self._script
        self.outputs.catch_up()
        recorded_error = (script.run.finish or {}).get("error")
        errors = script.compare("error", _error_text(recorded_error), _error_text(error))
        if error and errors and not (script.is_cut_short and not self._missing_steps()):
            site = Site(*error["site"]) if error.get("site") else None
            self._deliver("diverged", "the program raised an error of its own", differences=errors, site=site)
        elif missing := self._missing_steps():
            first = missing[0]
            more = f", nor {len(missing) - 1} later steps" if len(missing) > 1 else ""
            summary = f"the program ended without making step {first.number} ({describe(first)}){more}"
            self._deliver("diverged", summary, step=first.number, site=first.site)
        elif unread := next(self._unread(), None):
            summary = f"the program took less from step {unread.step.number} ({describe(unread.step)}) than it did"
            self._deliver("diverged", summary, step=unread.step.number, site=unread.step.site)
        elif errors and not script.is_cut_short:
            self._deliver("diverged", "the recorded error did not happen", differences=errors)
        elif wrong := list(self.outputs.differences()):
            summary = "every step matched, but the output differs"
            self._deliver("diverged", summary, differences=[each for each, _ in wrong], site=wrong[0][1])
        else:
            self._deliver("identical", "", exit_call=exit_call)

    def _keep_pace(self) -> None:
        """A fresh process has work to do that a warm one had not. No timer may overtake a step meanwhile."""
        if "entry" in self._script.run.header:
            steps = (step for step in list(self._script.unclaimed.values()) if not self._script.is_incidental(step))
            step = next(steps, None)
            self._gate.hold_until(lambda turn: step is None or turn < step.began_after.turns)

    def _unread(self) -> Iterator[Playback]:
        unread = (each for each in self._playbacks if each.undelivered and each.step.ended)
        return (each for each in unread if not self._script.is_incidental(each.step))

    def _expect_a_crash(self) -> None:
        """A program that a signal ended may end so again, with no time to report."""
        if self._script.is_cut_short and not self._script.unclaimed:
            self._report({"result": "identical", "summary": "", "cut_short": True, "provisional": True})

    def _missing_steps(self) -> list[Step]:
        cut = self._script.is_cut_short
        return [step for step in self._script.missing() if step.ended is not None or not cut]

    def _mismatch(self, request: Request, lane: int, parent: int | None, site: Site | None) -> NoReturn:
        script = self._script
        made = [each.step for each in self._playbacks if each.step.kind == request.kind]
        nearest = self._nearest(request, lane, parent)
        if repeats := [step for step in made if script.matches(step, request)]:
            times = "once" if len(repeats) == 1 else f"{len(repeats)} times"
            again = "a second time" if len(repeats) == 1 else "once more"
            summary = f"step {repeats[-1].number} ({describe(repeats[-1])}) was recorded {times} and requested {again}"
            self.diverged(summary, step=repeats[-1].number, site=site)
        if nearest is None:
            number = str(len(script.run.top_level) + 1) if parent is None else script.run.steps[parent].number
            self.diverged(
                f"the program made a call that was not recorded ({describe(request)})", step=number, site=site
            )
        step, found = nearest
        summary = f"step {step.number} ({describe(step)}) is not what was recorded"
        if step.kind == request.kind == "model" and (changes := changed_schemas(request_of(step).body, request.body)):
            summary = f"step {step.number} ({describe(step)}) offers other tool schemas: {'; '.join(changes)}"
        if step.kind != request.kind or (step.name != request.name and step.kind != "model"):
            summary = f"step {step.number} was {describe(step)}, but the program now calls {describe(request)}"
        self.diverged(summary, step=step.number, differences=found, site=site or step.site)

    def _nearest(self, request: Request, lane: int, parent: int | None) -> tuple[Step, list[Difference]] | None:
        """The lane's own next step; failing that, the most alike of those that other lanes have next."""
        next_of_lane: dict[int, Step] = {}
        for step in self._script.candidates(lane, parent):
            if step.parent == parent:
                next_of_lane.setdefault(step.lane, step)
        steps = [next_of_lane[lane]] if lane in next_of_lane else list(next_of_lane.values())[:50]
        found = [(step, self._script.differences(step, request)) for step in steps]
        return min(found, key=lambda pair: (pair[0].name != request.name, len(pair[1])), default=None)

    def _overrun(self, step: Step) -> NoReturn:
        summary = f"the program wants more of step {step.number} ({describe(step)}) than it took in the recording"
        self.diverged(summary, step=step.number, site=self._project.site() or step.site)

    def _watch(self, is_dismissed: Callable[[bool, float], bool]) -> None:
        """A stall is a divergence, never a hang."""
        gate, idleness = self._gate, Idleness()
        passages, progress, active, reached = -1, 0.0, 0.0, object()
        with muted():
            while not self._concluded:
                if is_dismissed(True, _TICK if gate.has_waiters else 10 * _TICK):  # each look takes the GIL
                    return
                is_paused = self.pauses or _is_being_debugged()
                gate.excuse_holder() if is_paused else gate.check_holder()
                now = monotonic()
                if gate.reached != reached or gate.pacing or is_paused:
                    passages, progress, active, reached = gate.passages, now, now, gate.reached
                    continue
                if gate.passages != passages or not idleness.look():  # polling is work, but no progress
                    passages, active = gate.passages, now
                gap = self._recorded_gap()
                overdue = now - progress > _BUSY_STALL_AFTER + 10 * gap
                if (overdue or now - active > _SKIP_AFTER + min(gap, 1.0)) and gate.skip_ahead():
                    continue
                if now - active > _SKIP_AFTER:
                    self._is_idle(active)
                if overdue or now - active > _STALL_AFTER + gap:
                    self._stalled(active)

    def _is_idle(self, since: float) -> None:
        self.beyond_the_record()

    def _recorded_gap(self) -> float:
        """How long the recording took to reach the next turn. The program may spend it where no seam sees."""
        run, turn = self._script.run, self._gate.next_turn
        if turn is None:
            return max((run.finish or {}).get("at", 0) - (run.turns[-1].at if run.turns else 0), 0)
        return run.turns[turn].at - (run.turns[turn - 1].at if turn else 0)

    def _stalled(self, since: float) -> None:
        if self._unmatched:
            self._unmatched()
        frame = next((each for each in sys._current_frames().values() if self._project.site(each)), None)
        waiting = (each.step for each in self._playbacks if each.step.state == "cancelled" and each.is_pending)
        summary, step = "the program stalled: it waits for something that did not happen in the recording", None
        if step := next(waiting, None):
            summary = f"the program still waits for step {step.number} ({describe(step)}), which it had cancelled"
        elif step := next(iter(self._missing_steps()), None):
            summary = f"the program stalled before step {step.number} ({describe(step)})"
        site = self._project.site(frame) if frame else None
        self.diverged(summary, step=step and step.number, site=(step and step.site) or site)

    def _deliver(self, result: str, summary: str, **facts: Any) -> None:
        with self._lock, muted():
            if not self._concluded:
                self._concluded = True
                facts["differences"] = [asdict(each) for each in facts.get("differences", ())]
                self._report({"result": result, "summary": summary, **facts, **self._facts()})

    def _facts(self) -> dict[str, Any]:
        script, routes = self._script, self._script.routes
        made = {each.step.id for each in self._playbacks}
        return {
            "fresh": dict(self.fresh),
            "changed_files": sorted(self.changed_files),
            "overruled": sorted(self.overruled),
            "reordered": self._gate.reordered,
            "relocated": script.relocated,
            "rerun": sorted(routes.rerun & made),
            "answered": sorted(routes.answered & made),
            "silent": sorted(routes.answered | routes.skipped),
            "cut_short": script.is_cut_short,
            "tolerated": list(script.tolerated),
            "cut_off": list(self.cut_off),
            "cut_off_at_start_up": list(self.cut_off_at_start_up),
            "warnings": self.warnings,
            "unmade": sorted({step.name for step in list(script.unclaimed.values()) if script.is_incidental(step)}),
        }

    def _stop(self) -> NoReturn:
        for stream in (sys.stdout, sys.stderr, sys.__stdout__):
            with suppress(Exception), muted():
                stream.flush()  # type: ignore[union-attr]
        _exit(1)


def _error_text(error: dict[str, Any] | None) -> str | None:
    return f"{error['type']}: {error['message']}" if error else None


def _is_being_debugged() -> bool:
    """Whether some thread stands at a debugger's prompt."""
    if "bdb" not in sys.modules:
        return False
    for top in sys._current_frames().values():
        frame = top
        while frame.f_back:
            if frame.f_globals.get("__name__") == "bdb":
                return True
            frame = frame.f_back
    return False
