"""What answers each step of a fork: the record, an override, a sandbox, the world, or nothing."""

from __future__ import annotations

import json
import sys
from _thread import RLock
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, NoReturn
from urllib.parse import urlsplit

from unspool.engine.forks.alignment import Alignment, is_alike
from unspool.engine.forks.copier import Copier
from unspool.engine.forks.cut import Cut
from unspool.engine.forks.overseer import Overseer
from unspool.engine.forks.reuse import Reuse
from unspool.engine.forks.uplink import Line, Uplink
from unspool.engine.matching import Request, describe
from unspool.engine.playback import made_up_step
from unspool.engine.readings import Entry
from unspool.engine.scope import Scope, muted
from unspool.engine.script import request_of
from unspool.model.answers import answer_like
from unspool.model.run import Recording, Site, Step
from unspool.store.placeholders import has_placeholder

if TYPE_CHECKING:
    from unspool.engine.calls import Call
    from unspool.engine.session import Session

ONLY_BEYOND_THE_CUT = ("overrides", "answers", "hosts")  # the parts of a plan that the prefix does not depend on


@dataclass
class Answer:
    """How one step is answered. `route` is that of what it does in turn; a `trial` is a rerun that may only compute."""

    origin: str
    route: str = "recorded"
    source: Step | None = None
    plays: Step | None = None
    is_prefix: bool = False
    sent: Request | None = None  # where that is not what the program made
    line: Line | None = None  # to the supervisor, which sends the request


def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2].lower()


def chosen_for(names: list[str], routes: Mapping[str, str]) -> str | None:
    """The key in `routes` that covers one of the names: a whole name, or else the longest pattern."""
    covering = [key for key in routes if any(key == name or fnmatchcase(name, key) for name in names)]
    return max(covering, key=lambda key: (key in names, len(key)), default=None)


def chosen_for_host(url: str, routes: Mapping[str, str]) -> str | None:
    """With its port or without."""
    return chosen_for([host_of(url), urlsplit(url).hostname or ""], routes)


class Fork:
    """`plan` is what the supervisor has made of the user's changes and routes."""

    def __init__(self, session: Session, cut: Cut, plan: dict[str, Any], uplink: Uplink) -> None:
        assert session.script
        assert session.journal
        assert isinstance(session.judge, Overseer)
        self.journal, self.overseer, self.plan = session.journal, session.judge, plan
        self.overseer.fork = self
        self.copier = Copier(session, cut)
        self.pending_target = cut.target
        self.is_live = False
        self.before_live: Callable[[], None] | None = None  # at the first call beyond the prefix, for a checkpoint
        self.changed_files: set[str] = set()  # by the branch itself, so that the record no longer says what they hold
        self.held_back: set[str] = set()  # the databases and memories that it would have written to
        self._session, self._script, self.cut, self._uplink = session, session.script, cut, uplink
        self._alignment = Alignment(cut, session.script, self._astray)
        self._reuse = Reuse(cut.run if not plan["resumes"] else Recording(), cut.reusable, session.script)
        self.replan({})
        self._read_changed_flags = {
            each.step for each in cut.run.readings if each.source == "flag" and each.key in plan["flags"]
        }
        self._lock = RLock()
        self._on_live: list[Callable[[], object]] = []
        self._open_prefix: set[int] = set()
        self._own_from = sys.maxsize  # the first top-level step that is, or holds, one that ended and was not kept
        self._differed: dict[str, list[str]] = {}
        # Whether a tool may now give another result for the same arguments.
        self._has_changed = bool(plan["changes_surroundings"])
        self._stale: set[str] = set()
        self._has_acted = self._has_read_stdin = False
        self._site: Site | None = None

    def replan(self, changes: Mapping[str, Any]) -> None:
        """Before it is live, with other parts of those that are `ONLY_BEYOND_THE_CUT`."""
        self.plan |= changes
        given = sum(_is_given_answer(self.cut.run.steps[each]) for each in self.cut.continued)
        self._answers = deque(self.plan["answers"][given:])

    @property
    def resumes(self) -> bool:
        return bool(self.plan["resumes"])

    @property
    def has_override(self) -> bool:
        return bool(self.plan["overrides"])

    @property
    def may_reach_out(self) -> bool:
        return self.is_live and bool(self.plan["acts"])

    @property
    def is_waiting(self) -> bool:
        return any(call.waiting and call.line for call in self._session.open_calls())

    def is_real(self, call: Call | None) -> bool:
        """Whether what the program does inside this step, or outside all, reaches the world."""
        return self.is_live and (call.route == "live" if call else self.resumes)

    def when_live(self, action: Callable[[], object]) -> None:
        with self._lock:
            if not self.is_live:
                self._on_live.append(action)
                return
        action()

    def go_live(self) -> None:
        with self._lock, muted():
            actions, self._on_live, self.is_live = self._on_live, [], True
            self._session.gate.go_live()
            for action in actions:
                action()

    def ended(self, call: Call | None) -> None:
        """With no step to wait for, a resumed run is live as soon as its record is used up."""
        self._open_prefix.discard(call.id if call else 0)
        if call and call.id not in self.cut.kept:
            self._own_from = min(self._own_from, _top_level_of(call))
            known = call.source.details if call.source else {}
            is_new = call.route in ("trial", "live", "sandbox") or call.details.get("made_up")
            self._has_changed |= bool(is_new and (call.details | known).keys() & {"changed_state", "untracked_state"})
            self._has_changed |= call.kind == "human" and (call.route == "live" or bool(is_new))
        if self.resumes and not (self.cut.later or self._open_prefix or self._script.missing()):
            self.go_live()

    def facts(self) -> dict[str, Any]:
        facts = {
            "differed": self._differed,
            "went_live": self.is_live,
            "withheld": sorted(self.changed_files | self.held_back),
        }
        if not (self._script.unclaimed or self._open_prefix):  # so the steps before this one are the parent's
            facts["own_from"] = min([self._own_from, *map(_top_level_of, self._session.open_calls())])
        return facts | {"at": self._session.elapsed(), "stale": sorted(self._stale), "unasked": len(self._answers)}

    def answer(self, scope: Scope, request: Request, site: Site | None) -> Answer:
        with self._lock:
            self._site = site
            with self._script.lock:
                stored = self._script.as_stored(request)
                step, is_exact = self._alignment.claim(stored, scope.lane, scope.step, is_live=self.is_live)
            answer = self._from_prefix(step, stored, is_exact) if step else self._beyond(scope, request, stored)
            self._has_acted |= request.kind != "human"
            return answer

    def recall(self, scope: Scope, source: str, key: str, lane: int | None) -> Entry | None:
        """Beyond the cut, the record still says how the world was, unless the branch has changed it or is real."""
        call, is_real = scope.call, self.is_real(scope.call)
        if lane is None and key in self.changed_files:
            return None
        if source == "file" and key in self.plan["files"]:
            return self._script.readings.take(source, key, None, call.id if call else None)
        step = (call.source or call).id if call else None
        if call and call.source and lane == call.lane:
            lane = call.source.lane
        if is_real and not (self.resumes and (call is None or call.id in self.cut.reopened)):
            return None
        if is_real and lane is None:  # what the resumed run had done already is answered, and so not done twice
            return self._script.readings.take(source, key, None, step, lasting=False)
        return self._script.readings.take(source, key, lane, step)

    def refuse(self, call: Call | None, what: str, allow: list[str], **facts: Any) -> NoReturn:
        """Stop the fork, since it would do something that was not allowed. `allow` has the flags that would."""
        tool = _tool_around(call)
        facts["is_in_a_sandbox"] = bool(tool and tool.route == "sandbox")
        if tool and tool.route != "sandbox":
            allow = [f"--tool {tool.name}=live", *allow]
            news = (
                " with arguments that the recording has no answer for, and it" if tool.route == "trial" else ", which"
            )
            what = f"step {tool.number} calls the tool {tool.name}{news} wants to {what}"
        else:
            what = f"{f'the sandbox of {tool.name}' if tool else 'the program'} wants to {what}"
        facts.setdefault("site", self._session.site() or self._site)
        self.overseer.stop(what, allow=allow, step=tool and tool.number, tool=tool and tool.name, **facts)

    def ask_again(self, call: Call, read: Callable[[], Any]) -> Any:
        """With nobody there to answer, the branch stops, rather than take the end of its input for an answer."""
        answer = None
        with suppress(EOFError):
            answer = read()
        if answer is None or not (answer or call.name != "stdin" or self._has_read_stdin):
            advice = "Give the answer with --answer TEXT, or run the command in a terminal."
            summary = f"step {call.number} asks a person, and standard input has no answer"
            self.overseer.stop(summary, step=call.number, site=call.site, advice=advice)
        self._has_read_stdin = True
        return answer

    def recorded_answer(self, name: str) -> Any:
        """An answer that this approval had in the parent, for its shape."""
        steps = (step for step in self.cut.run.steps.values() if step.kind == "human" and step.name == name)
        return next((outcome.value for step in steps if (outcome := step.outcome("result"))), None)

    def wrote(self, call: Call | None, target: str) -> None:
        kind, _, name = target.partition(":")
        if self.is_live and kind in ("file", "changes") and not self.is_real(call):
            if call and call.route == "trial":
                self.refuse(call, f"change {name}", [f"--tool {call.name}=rerun"])
            self.changed_files.add(name)
            self._has_changed = True

    def _astray(self, step: Step, how: str) -> NoReturn:
        summary = f"the steps no longer line up: step {step.number} was {describe(step)}, but {how}"
        advice = f"Fork at step {step.number} or before it, or add --recorded-code."
        self.overseer.stop(summary, step=step.number, site=self._site or step.site, advice=advice)

    def _from_prefix(self, step: Step, request: Request, is_exact: bool) -> Answer:
        if not is_exact:
            self._differed[step.number] = [each.field for each in self._script.differences(step, request)]
        if step.id in self.cut.reopened:
            route = self._tool_route(step.name) or "rerun"
            route = route if route in ("live", "sandbox") else "rerun"
            if self.resumes or self.cut.continued:
                self.go_live()
            return Answer(route, route, source=step, is_prefix=True)
        self._open_prefix.add(step.id)
        route = "rerun" if step.id in self._script.routes.rerun else "recorded"
        return Answer("recorded", route, step, step, is_prefix=True, sent=_sent(step, is_exact))

    def _beyond(self, scope: Scope, request: Request, stored: Request) -> Answer:
        if self.before_live and not self.is_live:
            self.before_live()
        source = self._meet_target(scope, stored) or self._meet_settled(scope, stored)
        self.go_live()
        override = self.plan["overrides"].get(str(source.id)) if source else None
        if self.resumes and not override and (done := self._reused(scope, stored)):
            return done
        if request.kind in ("model", "http"):
            answer = self._request(scope, request, stored, source if override else None)
        elif override:
            assert source
            self._reuse.use_up(source)
            answer = Answer("override", plays=made_up_step(override))
        elif request.kind == "tool":
            answer = self._tool(scope, stored)
        elif request.kind == "human":
            answer = self._human(scope, stored)
        else:
            answer = self._other(scope, stored)
        answer.source = answer.source or source
        return answer

    def _meet_target(self, scope: Scope, request: Request) -> Step | None:
        target = self.pending_target
        if target is None or target.parent != scope.step:
            return None
        if target.lane != scope.lane and self._alignment.is_known(scope.lane):
            return None
        if not is_alike(target, request):
            if self.has_override and target.lane == scope.lane:
                self._astray(target, f"the program now calls {describe(request)}")
            if self.has_override:
                return None
        self.pending_target = None
        return target if is_alike(target, request) else None

    def _meet_settled(self, scope: Scope, request: Request) -> Step | None:
        steps = sorted(self.cut.settled, key=lambda step: step.lane != scope.lane)
        exact = (step for step in steps if self._script.matches(step, request))
        alike = (step for step in steps if step.lane == scope.lane and is_alike(step, request))
        if step := next(exact, None) or next(alike, None):
            self.cut.settled.remove(step)
        return step

    def _reused(self, scope: Scope, request: Request) -> Answer | None:
        step = self._reuse.take(request, scope.call.source if scope.call else None)
        return Answer("recorded", source=step, plays=step, sent=_sent(step, is_exact=True)) if step else None

    def _tool_route(self, name: str) -> str | None:
        routes: dict[str, str] = self.plan["tools"]
        return routes.get(chosen_for([name], routes) or "", "live" if self.resumes else None)

    def _tool(self, scope: Scope, request: Request) -> Answer:
        route = self._tool_route(request.name)
        if route in ("live", "sandbox"):
            return Answer(route, route)
        step = self._reuse.take(request, scope.call.source if scope.call else None)
        if step and route is None and self._is_stale(step):
            return Answer("rerun", "trial", source=step)
        is_in_doubt = step is not None and (self._has_changed or any(each.kind == "human" for each in step.family()))
        runs_again = step is not None and self._script.routes.runs_again_in_a_fork(step, is_in_doubt=is_in_doubt)
        if step and (route == "recorded" or (route is None and not runs_again)):
            self._reuse.use_up(step)
            self._stale.update([step.name] * (is_in_doubt and route is None))
            return Answer("recorded", source=step, plays=step)
        if route == "recorded":
            allow = [f"--tool {request.name}=rerun", f"--tool {request.name}=live"]
            summary = f"the tool {request.name} is called with arguments that the recording has no answer for"
            self.overseer.stop(summary, allow=allow, tool=request.name, site=self._site)
        return Answer("rerun", "rerun" if step or route else "trial", source=step)

    def _is_stale(self, tool: Step) -> bool:
        """Whether its recorded result rests on an approval, or on a flag that the fork changes."""
        return any(step.request.get("approval") or step.id in self._read_changed_flags for step in tool.family())

    def _other(self, scope: Scope, request: Request) -> Answer:
        """A command, or a step that says what its `effect` is: `none`, `read`, `write`, or `local` to the program."""
        effect = request.fields.get("effect")
        if effect == "none" or self.plan["tools"].get(request.name) == "live" or self.is_real(scope.call):
            return Answer("live", "live")
        if effect != "local" and (reused := self._reused(scope, request)):
            return reused
        if effect == "local" or (effect == "write" and not (scope.call and scope.call.route == "trial")):
            self.held_back.update([request.name] * (effect == "write"))
            return Answer("rerun", "cut off")
        line = request.fields.get("shell") or " ".join(request.fields.get("argv", ()))
        what = f"run `{line}`" if line else f"make a new call ({describe(request)})"
        return self.refuse(scope.call, what, [f"--tool {request.name}=live"])

    def _human(self, scope: Scope, request: Request) -> Answer:
        """A person is asked again, since the recorded answer was to another situation. The run's input is not."""
        if self._answers:
            text = self._answers.popleft()
            is_line = request.fields.get("read") == "readline" and not text.endswith("\n")
            outcome = {"channel": "result", "value": text + "\n" * is_line}
            if request.fields.get("approval"):
                outcome["value"] = answer_like(text, self.recorded_answer(request.name))
            return Answer("override", plays=made_up_step({"outcomes": [outcome], "state": "ok"}))
        if request.fields.get("approval"):
            return Answer("live", "live")
        is_input = not self._has_acted and (request.name == "stdin" or _is_spent(sys.__stdin__))
        return (is_input and self._reused(scope, request)) or Answer("live", "live")

    def _request(self, scope: Scope, request: Request, stored: Request, overridden: Step | None) -> Answer:
        url, tool = request.fields["url"], _tool_around(scope.call)
        host = host_of(url)
        key = chosen_for_host(url, self.plan["hosts"])
        route = self.plan["hosts"].get(key)
        if overridden:
            route = "override"
        elif route is None and request.kind == "model":
            route = "live"
        elif tool and tool.route == "sandbox":
            route, key = "sandbox", chosen_for([tool.name], self.plan["tools"])
        elif route is None and self._script.is_incidental(stored) and not self.is_real(scope.call):
            return self._reused(scope, stored) or Answer("override", "cut off")
        if route is None and self.is_real(scope.call):
            if not has_placeholder(json.dumps(request.fields).encode()):
                return Answer("live", "live")
            route = "live"  # the supervisor may have the key, and sends nothing without it
        if route in (None, "recorded"):
            what = f"send {request.fields['method']} {stored.fields['url'].partition('?')[0]}"
            return self._reused(scope, stored) or self.refuse(scope.call, what, [f"--host {host}=live"])
        asked = {"route": route, "sandbox": key, "kind": request.kind, "name": request.name, "fields": request.fields}
        asked |= {"within": tool and tool.name, "at": self._session.elapsed(), "step": overridden and overridden.id}
        line = self._uplink.open(asked, request.body)
        reply = line.receive()
        if "stop" in reply:
            self.overseer.stop(reply["stop"], advice=reply.get("advice"), site=self._site)
        sent = Request(request.kind, reply["name"], reply["fields"], line.receive())
        return Answer(route, route, sent=None if sent == request else sent, line=line)

    def ask_supervisor(self, question: dict[str, Any]) -> Any:
        with muted():
            line = self._uplink.open(question)
            reply = line.receive()
            line.close()
        if "stop" in reply:
            self.overseer.stop(reply["stop"], advice=reply.get("advice"))
        return reply


def _sent(step: Step, is_exact: bool) -> Request | None:
    """A recorded answer stays beside the request that it answered."""
    return None if is_exact and not step.made else request_of(step, as_sent=True)


def _top_level_of(call: Call) -> int:
    return int(call.number.partition(".")[0])


def _is_given_answer(step: Step) -> bool:
    return step.kind == "human" and step.origin == "override"


def _tool_around(call: Call | None) -> Call | None:
    while call and call.kind != "tool":
        call = call.parent
    return call


def _is_spent(stdin: Any) -> bool:
    return stdin is None or stdin.closed or (not stdin.isatty() and not stdin.buffer.peek(1))
