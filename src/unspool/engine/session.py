"""One run in progress, and the policy that answers its effects.

With a script, answers come from a recording. With a journal, they are written down. Recording is a
session with only a journal, and replaying one with only a script. A fork has both, and a policy
that says for each step which answers it.
"""

from __future__ import annotations

import sys
from _thread import allocate_lock
from collections.abc import Callable
from itertools import count
from time import monotonic
from typing import TYPE_CHECKING, Any, NoReturn

from unspool.engine.calls import Call
from unspool.engine.gate import Gate
from unspool.engine.judge import Judge
from unspool.engine.matching import Request
from unspool.engine.project import Project
from unspool.engine.readings import Entry
from unspool.engine.scope import STRAY_LANE, Scope, muted
from unspool.engine.script import Script
from unspool.model.run import Site
from unspool.model.values import Encoder, has_fields
from unspool.store.journal import Entries

if TYPE_CHECKING:
    from unspool.engine.forks.policy import Answer, Fork

_BOOKKEEPING = ("wait", "spawn")


class Session:
    def __init__(
        self,
        project: Project,
        gate: Gate,
        *,
        journal: Entries | None = None,
        script: Script | None = None,
        judge: Judge | None = None,
        highest: int = 0,
    ) -> None:
        self.project, self.gate, self.journal, self.script, self.judge = project, gate, journal, script, judge
        self.fork: Fork | None = None
        self.active = True
        self.is_whole_process = gate.loops is None  # else it is one call in a service, or the service's start-up
        self.kept: dict[str, Any] = {}  # what seams have to remember for the length of one run, by their names
        self.exit_call = 0  # the status last given to `sys.exit`
        self.last_passed: Call | None = None
        self.before_step: Callable[[Call], None] | None = None  # a debugger's look, as each recorded step begins
        self._began = monotonic()
        # What a replay makes up has negative numbers, and what a fork adds has higher ones than its parent.
        sign = 1 if journal else -1
        self.new_ticket = count(sign + highest, sign).__next__
        self._new_lane = count(sign * (STRAY_LANE + 1) + highest, sign).__next__
        self.new_step = count(sign + highest, sign).__next__
        self._top_level = 0
        self._open: dict[int, Call] = {}
        self._escapes: set[tuple[str, int | None]] = set()

    def elapsed(self) -> float:
        return round(monotonic() - self._began, 4)

    def begin_here(self) -> None:
        """For a run that begins later than its session was made."""
        self._began = monotonic()
        self.gate.begin_here()

    def follow(self, at: float) -> None:
        """A fork's prefix has the recorded times, although it skips the waiting."""
        if self.fork and not self.fork.is_live:
            self._began = monotonic() - at

    @property
    def is_replaying(self) -> bool:
        return self.script is not None and not (self.fork and self.fork.is_live)

    def is_real(self, call: Call | None) -> bool:
        """Whether what the program does inside this step, or outside all, reaches the world."""
        return self.fork.is_real(call) if self.fork else self.script is None

    def open_calls(self) -> list[Call]:
        return list(self._open.values())

    def encoder(self) -> Encoder:
        return Encoder(lambda cls: has_fields(cls) or self.project.owns_class(cls))

    def site(self, caller: Any = None) -> Site | None:
        """The user's line. Frameworks make calls from tasks of their own; it is then the line that began the task."""
        asyncio = sys.modules.get("asyncio")
        task = asyncio.current_task() if asyncio and asyncio._get_running_loop() else None
        site = self.project.site(caller, within_task=task is not None)
        return site or getattr(task, "_unspool_site", None)

    def read(self, scope: Scope, source: str, key: str, draw: Callable[[], Any], **marks: bool) -> Any:
        """A reading that belongs to a lane and a calling function, such as the clock's. `draw` gives JSON."""
        entry = self._recall(scope, source, key, scope.lane)
        value = entry[0] if entry else draw()
        if self.journal:
            self.journal.reading(source, key, scope.lane, scope.step, value, **marks)
        return value

    def observe(
        self, scope: Scope, source: str, key: str, look: Callable[[], tuple[Any, bytes | None]]
    ) -> tuple[Any, bytes | None]:
        """A reading of something in the world that has a name, such as a file. `look` gives JSON and content."""
        with muted():
            entry = self._recall(scope, source, key, None)
            value, body = (entry[0], entry[1].read() if entry[1] else None) if entry else look()
            if self.journal:
                self.journal.reading(source, key, None, scope.step, value, **({} if body is None else {"body": body}))
            return value, body

    def fact(self, scope: Scope, source: str, key: str, look: Callable[[], Any]) -> Any:
        return self.observe(scope, source, key, lambda: (look(), None))[0]

    def spawn(self, scope: Scope, key: str, is_alive: Callable[[], bool]) -> Scope:
        """The scope of a new task, thread or pool job."""
        lane = self.read(scope, "spawn", key, self._new_lane)
        if scope.call and not scope.call.ended:
            scope.call.begun.append(is_alive)
        return scope._replace(lane=lane)

    def begin(
        self, scope: Scope, kind: str, name: str, request: dict[str, Any], body: bytes = b"", caller: Any = None
    ) -> Call:
        """Begin a step. `caller` is the frame from which to look for the user's line."""
        site = self.site(caller) or (scope.call.site if scope.call else None)
        asked = Request(kind, name, request, body)
        with muted():
            if self.fork:
                return self._begin_in_a_fork(scope, asked, site, self.fork.answer(scope, asked, site))
            return self._begin_recording(scope, asked, site) if self.journal else self._begin_again(scope, asked, site)

    def ended(self, call: Call, state: str) -> None:
        self._open.pop(call.id, None)
        if self.journal:
            with muted():
                if (step := call.recorded) and call.playback:
                    state = state if call.playback.undelivered else step.state
                    call.details = step.details | call.details
                self.journal.end(call.id, self.elapsed(), state, call.details)
                if self.fork:
                    self.fork.ended(call)

    def output(self, call: Call | None, target: str, data: bytes) -> None:
        if self.fork:
            self.fork.wrote(call, target)
        elif self.judge:
            self.judge.outputs.written(target, data)
        if self.journal:
            self.journal.output(target, call.id if call else None, data)

    def escape(self, scope: Scope, what: str, advice: str) -> None:
        """The program does something that a recording cannot hold."""
        if self.journal and (what, scope.step) not in self._escapes:
            self._escapes.add((what, scope.step))
            optional = {"step": scope.step, "site": self.project.site()}
            with muted():
                self.journal.add(
                    {"type": "escape", "what": what, "advice": advice}
                    | {field: value for field, value in optional.items() if value}
                )
                self.journal.flush()

    def park(self) -> NoReturn:
        """Block this thread for good: in the recording, what it waits for never came."""
        if self.judge:
            self.judge.beyond_the_record()
        self.gate.rest()
        never = allocate_lock()
        while True:
            never.acquire()

    def finish(self, error: dict[str, Any] | None, **facts: Any) -> None:
        if not self.active:
            return
        self.active = False
        if self.judge:
            self.judge.conclude(error, self.exit_call)
        if self.journal:
            for call in list(self._open.values()):
                if not (call.waiting or (call.playback and call.playback.is_pending)):
                    call.end("abandoned")
            self.journal.flush(final=True)
            ending = {"at": self.elapsed(), "error": error, "exit_call": self.exit_call}
            self.journal.add({"type": "finish", **ending, **facts})
            self.journal.close()
        self.last_passed = None  # a cycle would leave each of a service's runs to the garbage collector
        self.gate.lift()

    def _begin_recording(
        self, scope: Scope, request: Request, site: Site | None, step: int | None = None, **provenance: Any
    ) -> Call:
        assert self.journal
        with self.journal.lock:
            number = self._next_number(scope.call)
            call = Call(scope, step or self.new_step(), request.kind, request.name, number, site)
            event = {"type": "begin", "kind": call.kind, "name": call.name, "lane": scope.lane}
            optional = {"site": site, "request": request.fields, "body": request.body, "parent": scope.step}
            event |= {field: value for field, value in (optional | provenance).items() if value}
            self._open[call.id] = call
            if scope.call and call.kind == "command":
                scope.call.begun.append(lambda: not call.ended)
            self.journal.add(event | {"number": number, "step": call.id, "at": self.elapsed()})
            self.journal.flush()  # before the effect, so that a killed run shows what it had set in motion
        return call

    def _begin_again(self, scope: Scope, request: Request, site: Site | None) -> Call:
        assert self.script
        assert self.judge
        asked, step = self.script.claim(request, scope.lane, scope.step)
        if step is None:
            call = Call(scope, self.new_step(), request.kind, "", "", site)
            if self.script.is_incidental(asked):
                call.route, self.judge.cut_off[asked.name] = "cut off", None
            else:  # it never gets an answer, while other lanes use up a run that was cut short
                self.judge.unmatched(asked, scope.lane, scope.step, site)
                call.route, call.playback = "recorded", self.judge.play_nothing(call.id)
            return call
        call = Call(scope, step.id, step.kind, request.name, step.number, site)
        if self.script.has_no_answer(step):
            call.route = "rerun"
        else:
            call.route = "rerun" if step.id in self.script.routes.rerun else "recorded"
            call.playback = self.judge.play(step)
        if self.before_step and step.number:
            self.before_step(call)
        return call

    def _begin_in_a_fork(self, scope: Scope, request: Request, site: Site | None, answer: Answer) -> Call:
        assert self.fork
        assert self.judge
        source = answer.source
        if source and answer.is_prefix:
            self.follow(source.started)
        step = source.id if source and answer.is_prefix else None
        provenance = self.fork.copier.provenance(source, answer.origin)
        call = self._begin_recording(scope, answer.sent or request, site, step, **provenance)
        call.route, call.source, call.line = answer.route, source, answer.line
        if answer.sent:
            self.fork.copier.made(call.id, request)
        if answer.plays:
            call.playback = (self.judge.play if answer.is_prefix else self.judge.play_freely)(answer.plays)
            self.fork.copier.begun(call)
        return call

    def _recall(self, scope: Scope, source: str, key: str, lane: int | None) -> Entry | None:
        if not (self.script and self.judge):
            return None
        with muted(), self.script.lock:
            if self.fork and self.fork.is_live:
                return self.fork.recall(scope, source, key, lane)
            entry = self.script.readings.take(source, key, lane, scope.step)
        if entry is None:
            self.judge.beyond_the_record()
            if source not in _BOOKKEEPING and self.project.caller() == "user":
                self.judge.fresh[f"{source} {key}"] += 1
        return entry

    def _next_number(self, parent: Call | None) -> str:
        if parent:
            parent.children += 1
            return f"{parent.number}.{parent.children}"
        self._top_level += 1
        return str(self._top_level)
