"""Everything about a fork that can be settled, or refused, before anything is run or paid for."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from unspool.engine.forks.cut import Cut
from unspool.engine.forks.policy import host_of
from unspool.engine.script import request_of
from unspool.experiments import trust
from unspool.experiments.forks import edits, overrides
from unspool.experiments.forks.budget import Budget
from unspool.experiments.forks.edits import Edit, ModelCall
from unspool.experiments.forks.inputs import changed_input
from unspool.experiments.forks.keys import Keyring, no_key
from unspool.experiments.forks.options import ForkOptions, Stop
from unspool.experiments.forks.overrides import Override
from unspool.experiments.forks.providers import Providers
from unspool.experiments.forks.routing import Routing, plan_routes
from unspool.experiments.new_run import check_name
from unspool.experiments.program import Program, todays_variables
from unspool.formats.loose import parse_json, table, tables
from unspool.formats.parse import APIS, parse_request
from unspool.model.errors import UnspoolError
from unspool.model.run import Recording, Step

if TYPE_CHECKING:
    from unspool.experiments.forks.imported.opening import Opening
    from unspool.experiments.forks.imported.record import Record
    from unspool.experiments.forks.points import ForkPoints

_STEP_NUMBER = re.compile(r"[0-9]{1,18}(\.[0-9]{1,18})*")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(kw_only=True)
class Plan:
    """`edits` begins with those of the parent, if that is a branch: its prompt and model stay its own."""

    program: Program
    cut: Cut
    options: ForkOptions
    resumes: bool
    routing: Routing
    keyring: Keyring
    providers: Providers
    budget: Budget
    edits: list[Edit]
    overrides: dict[int, Override] = field(default_factory=dict)  # by the id of the step
    answers: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    input: str | None = None  # for a call in a service, as a stored value's JSON
    described: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    record: Record | None = None  # for an imported run
    follows_the_user: bool = False
    is_quiet: bool = False  # one of many trials: its standard error goes only into its run, and that to no server
    opening: Opening | None = None  # and, if it is given no program, the request to go on from
    points: ForkPoints | None = None  # of a process that makes one fork after another

    @property
    def run(self) -> Recording:
        return self.cut.run

    @property
    def at(self) -> str:
        first = self.cut.target or next(
            (step for step in self.run.steps.values() if step.id not in self.cut.kept), None
        )
        return first.number if first else str(len(self.run.top_level) + 1)

    @property
    def acts(self) -> bool:
        """Whether the program itself may act on the world, which the kernel's seal would not let it."""
        return self.resumes or bool(self.routing.live_tools)

    @property
    def given_keys(self) -> list[str]:
        return [key for edit in self.edits if (key := os.environ.get(edit.key_env or ""))]

    def edited(self, fields: dict[str, Any], body: bytes, within: str | None) -> ModelCall:
        """A model request as it is to go out today. Its document is empty if no edit can apply."""
        applies = bool(self.edits) and fields["api"] in APIS
        call = ModelCall(
            api=fields["api"],
            url=self.providers.today(fields["url"]),
            host=host_of(fields["url"]),
            within=within,
            document=table(parse_json(body)) if applies else {},
        )
        for edit in self.edits if applies else ():
            edit.apply(call)
        return call


def given_key(call: ModelCall | None) -> str | None:
    """The key that the user has named for this call, in the place of the program's."""
    if call and call.key_env and not os.environ.get(call.key_env):
        raise Stop(f"the variable {call.key_env} is not set", "Set it to the provider's key.")
    return os.environ[call.key_env] if call and call.key_env else None


def needs_a_key(call: ModelCall | None) -> bool:
    """A model on this machine that the user has pointed to may well take any."""
    return not (call and call.is_moved and urlsplit(call.url).hostname in _LOOPBACK)


def find_step(run: Recording, number: int | str) -> Step:
    if not _STEP_NUMBER.fullmatch(str(number)):
        raise UnspoolError(f"{number!r} is not a step's number; give one such as 12, or 12.1 for a step inside it")
    wanted = ".".join(str(int(part)) for part in str(number).split("."))
    if step := next((step for step in run.steps.values() if step.number == wanted), None):
        return step
    extent = f"give a step from 1 to {len(run.top_level)}" if run.steps else "it has no steps at all"
    way_out = f"see `unspool show {run.header['id']}`" if "." in wanted else extent
    raise UnspoolError(f"run {run.header['id']} has no step {number}; {way_out}")


def plan_fork(program: Program, at: int | str, options: ForkOptions, run: Recording | None = None) -> Plan:
    """`run` is the program's, if it has been loaded whole already."""
    if "imported" in program.run.header:
        from unspool.experiments.forks.imported.plan import plan_imported_fork

        return plan_imported_fork(program, at, options)
    plan = plan_changes(program, at, options, run)
    check_keys(plan)
    return plan


def plan_changes(program: Program, at: int | str, options: ForkOptions, run: Recording | None = None) -> Plan:
    run = run or program.file.load()
    target = find_step(run, at)
    if "error" in options:
        if "result" in options:
            raise UnspoolError("a step has a result or an error, not both; leave one out")
        target = overrides.error_target(target, str(options["error"]))
    plan = new_plan(program, Cut.at(run, target), options, resumes=False)
    if "error" in options:
        plan.overrides[target.id] = overrides.error_for(target, str(options["error"]))
        plan.described.append(f"error {options['error']}")
    if any(name in options for name in edits.OPTIONS):
        _plan_edit(plan)
    _plan_surroundings(plan)
    if "input" in options:
        _plan_input(plan, options["input"])
    plan.described += ["edited code"] * bool(program.changed) + ["command"] * ("command" in options)
    plan.described += [f"{name} {route.partition(':')[0]}" for name, route in options.get("routes", {}).items()]
    return plan


def new_plan(program: Program, cut: Cut, options: ForkOptions, *, resumes: bool) -> Plan:
    run = cut.run
    check_name(options.get("name"))
    routing = plan_routes(program, run, options, configured=bool(program.argv) and not resumes)
    named = [*routing.hosts, *([options["base_url"]] if "base_url" in options else [])]
    inherited = tables(table(table(run.header.get("fork")).get("changes")).get("edits"))
    if is_imported := "imported" in run.header:  # only this store's own branches have edits that the user made
        inherited = inherited if trust.is_own(program.store, program.path, run.header) else []
        named += [edit["base_url"] for edit in inherited if "base_url" in edit]
    plan = Plan(
        program=program,
        cut=cut,
        options=options,
        resumes=resumes,
        routing=routing,
        keyring=Keyring(run, program.project, todays_variables() | dict(options.get("env", {}))),
        providers=Providers(program, run, named, options.get("env", {})),
        budget=Budget(options),
        edits=[Edit.from_json(each) for each in inherited],
    )
    if "result" in options and cut.target:
        plan.overrides[cut.target.id] = overrides.result_for(cut.target, options["result"])
        if b'"previous_response_id"' in b"".join(
            step.sent() for step in cut.later[:3] if step.kind == cut.target.kind == "model"
        ):
            plan.warnings.append("the provider keeps the history (previous_response_id), and lacks the given answer")
        plan.described.append("result")
    if "answers" in options:
        if isinstance(options["answers"], str):
            raise UnspoolError("`answers` is one string; give a list of them")
        if not (resumes or program.edited or is_imported or any(step.kind == "human" for step in run.steps.values())):
            raise UnspoolError("the run asks nobody anything; leave out --answer")
        plan.answers = list(options["answers"])
        plan.described.append("answer")
    return plan


def check_keys(plan: Plan) -> None:
    """For the model calls that the parent went on to make."""
    models = [step for step in plan.cut.later if step.kind == "model"]
    if plan.resumes:
        models = models or [step for step in plan.run.steps.values() if step.kind == "model"][-1:]
    elif "error" not in plan.options:
        models = [step for step in models if step.id not in plan.overrides]
    _check_other_keys(plan)
    for step in {(step.name, step.request["url"]): step for step in models}.values():
        if plan.routing.of_url(step.request["url"]) not in ("live", None):
            continue
        made = request_of(step)
        call = plan.edited(made.fields, made.body, None)
        try:
            instead = given_key(call)
            key = None if instead else plan.keyring.missing(step.request["headers"], step.request["api"])
            if key and needs_a_key(call):
                raise no_key(key)
            if plan.keyring.secrets or instead:
                plan.providers.check_may_have_keys(call.url)
        except Stop as stop:
            raise stop.as_error() from None


def _check_other_keys(plan: Plan) -> None:
    """For the tools and hosts that are live, as far as the recording shows what they need."""
    routing, run = plan.routing, plan.run
    for step in {step.name: step for step in run.steps.values() if step.kind == "http"}.values():
        tool = next((each.name for each in run.enclosing(step) if each.kind == "tool"), "")
        host = host_of(step.request["url"])
        route = routing.of_url(step.request["url"]) or routing.of_tool(tool) or ("live" if plan.resumes else None)
        if route == "live" and (key := plan.keyring.missing(step.request["headers"], "")):
            raise UnspoolError(f"live requests to {host} need the key {key.home}, which is not set; set it")


def check_api(step: Step) -> None:
    if step.request.get("api") not in APIS:
        raise UnspoolError(f"step {step.number} uses an API that this Unspool cannot change; upgrade Unspool")


def _plan_edit(plan: Plan) -> None:
    options, cut = plan.options, plan.cut
    anchor = next((step for step in cut.later if step.kind == "model"), None)
    if anchor is None and (
        plan.overrides or plan.program.edited or "imported" in plan.run.header
    ):  # the branch may go on where its parent ended
        anchor = next((step for step in reversed(plan.run.steps.values()) if step.kind == "model"), None)
    if anchor is None:
        raise UnspoolError(
            f"the run makes no model call from step {plan.at} on, so there is none to change; fork earlier"
        )
    check_api(anchor)
    edit = edits.plan_edit(plan.run, anchor, options, edited=plan.program.edited)
    plan.edits.append(edit)
    plan.described += edit.describe()
    parts = (part for each in parse_request(anchor.request["api"], anchor.sent()).messages for part in each.parts)
    if (edit.model or edit.base_url) and any(part.signature for part in parts):
        plan.warnings.append(f"the history holds reasoning that {anchor.name} signed, which another model may refuse")
    if edit.base_url and b'"previous_response_id"' in anchor.sent():
        plan.warnings.append("the history lies with the recorded provider (previous_response_id); another lacks it")


def _plan_surroundings(plan: Plan) -> None:
    read = {(each.source.partition(".")[0], each.key) for each in plan.run.readings}
    for name, value in plan.options.get("env", {}).items():
        if not (isinstance(name, str) and isinstance(value, str)):
            raise UnspoolError(f"the variable {name} cannot be {value!r}; give its value as text")
        if not name or "=" in name or "\0" in name + value:
            raise UnspoolError(f"{name!r} cannot be a variable; write it as NAME=VALUE")
        if ("env", name) not in read and not plan.program.edited:
            plan.warnings.append(f"the recorded program did not read the variable {name}")
        plan.described.append(f"variable {name}")
    start_up = plan.run.start_up.readings if plan.run.start_up else []
    for name, given in plan.options.get("flags", {}).items():
        if ("flag", name) not in read and not plan.program.edited:
            if any((each.source, each.key) == ("flag", name) for each in start_up):
                raise UnspoolError(f"the flag {name} was read only at start-up; read it inside the run to change it")
            raise UnspoolError(f"the flag {name} was not read by the run; see its flags with `unspool show`")
        try:
            json.dumps(given, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise UnspoolError(f"the flag {name} is not JSON ({error}); give dicts, lists, texts and numbers") from None
        plan.described.append(f"flag {name}")
    readings = [*plan.run.readings, *(plan.run.start_up.readings if plan.run.start_up else ())]
    files = {each.key for each in readings if each.source == "file"}
    for name, source in plan.options.get("files", {}).items():
        key = next((each for each in _names_for(name, plan.program.project) if each in files), None)
        if key is None:
            raise UnspoolError(f"the run did not read {name}; see its files with `unspool show --readings`")
        try:
            plan.files[key] = os.fsdecode(Path(source).read_bytes())
        except OSError as error:
            raise UnspoolError(f"cannot read {source} ({error.strerror}); check the path") from None
        plan.described.append(f"file {key}")
    plan.described += ["the present time"] * bool(plan.options.get("now"))


def _names_for(name: str, project: Path) -> Iterator[str]:
    full = os.path.abspath(name)
    yield from (os.path.relpath(full, project), os.path.normpath(name), full)
    yield "~/" + os.path.relpath(full, Path.home())


def _plan_input(plan: Plan, text: str) -> None:
    """A service's arguments or request, what a program first reads from standard input, or else its last argument."""
    plan.described.append("input")
    if plan.run.input:
        plan.input = json.dumps(changed_input(plan.run.header["entry"], json.loads(plan.run.input.read()), text))
        return
    first, conditions = next(iter(plan.run.steps.values())), plan.run.conditions
    argv, script = conditions.get("argv", []), conditions.get("script")
    own = len(argv) - argv.index(script) - (2 if script in ("-m", "-c") else 1) if script in argv else 0
    if first.kind == "human":
        if plan.cut.target is not first:
            raise UnspoolError("the run reads its input in step 1; fork --at 1 to change it")
        plan.answers.insert(0, text)
    elif own > 0 and "command" not in plan.options:
        plan.program = replace(plan.program, argv=[*plan.program.argv[:-1], text])
    else:
        raise UnspoolError("the run takes no input from an argument or from stdin; use --env, --file or `-- CMD`")
