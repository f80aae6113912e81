"""A run's ingredients, from its requests, results, annotations and conditions."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from unspool.analysis import content, runs, steps
from unspool.analysis.annotations import annotations_of, flag_readings
from unspool.analysis.history import Requests
from unspool.analysis.lineage.prompts import Templates
from unspool.analysis.lineage.views import Ingredient, Lineage
from unspool.analysis.retrieval import Choices
from unspool.analysis.views import Annotation
from unspool.formats import loose
from unspool.formats.call import ModelRequest
from unspool.formats.parse import parse_request
from unspool.model.digests import digest_of
from unspool.model.run import Recording, Step

_EXCERPT = 100
_LONGEST_VERSION = 64  # a longer value is content, and has only its digest


def lineage_of(run: Recording) -> Lineage:
    notes, templates, requests = annotations_of(run), Templates(run), Requests()
    prompts, tools = list[Ingredient](), list[Ingredient]()
    rewritten = set()  # the prompts that a fork put in, which no declaration is about
    for step in run.steps.values():
        if step.kind == "model":
            api = loose.text(step.request.get("api"))
            request, _ = requests.read(step)
            prompts += _prompts(step, request, templates)
            tools += _tools(step, request)
            if step.made and step.made.body and parse_request(api, step.made.body.read()).system != request.system:
                rewritten.add(digest_of(templates.of(request.system)))
    commit = loose.word(loose.table(run.conditions.get("git")).get("commit"))
    versions = {each.name: _version(each) for each in notes if each.kind == "tool"}
    tools = [replace(each, version=versions.get(each.name)) for each in tools]
    offered = {each.name for each in tools}
    tools += [Ingredient(name=name, version=version) for name, version in versions.items() if name not in offered]
    linked = ((step, content.linked_run(step)) for step in run.steps.values())
    return Lineage(
        id=str(run.header["id"]),
        commit=commit,
        prompts=_declared(run, _merged(prompts), [each for each in notes if each.kind == "prompt"], rewritten),
        models=_merged(_models(run)),
        tools=_merged(tools),
        documents=_merged(_documents(run)),
        settings=_merged(_settings(run, notes)),
        code=list(_code(run, commit)),
        runs=_merged(Ingredient(name=name, steps=_at(step), excerpt=step.name) for step, name in linked if name),
    )


def _at(step: Step) -> list[int | str]:
    return [steps.index_of(step)]


def _version(note: Annotation) -> str | None:
    return loose.as_text(note.details.get("version")) or None


def _digest(value: Any) -> str:
    return digest_of(json.dumps(value, sort_keys=True, ensure_ascii=False, separators=(",", ":")))


def _merged(found: Iterable[Ingredient]) -> list[Ingredient]:
    merged: dict[object, Ingredient] = {}
    for each in found:
        key = each.name, each.version, each.digest
        if (known := merged.setdefault(key, each)) is not each:
            known.steps.extend(index for index in each.steps if index not in known.steps[-1:])
            merged[key] = replace(known, chosen=True) if each.chosen else known
    return list(merged.values())


def _prompts(step: Step, request: ModelRequest, templates: Templates) -> Iterator[Ingredient]:
    if request.system:
        text = templates.of(request.system)
        yield Ingredient(name="system", digest=digest_of(text), steps=_at(step), excerpt=steps.shorten(text, _EXCERPT))
    if hosted := loose.table(request.parameters.get("prompt")):  # one that the provider keeps
        version = loose.as_text(hosted.get("version")) or None
        yield Ingredient(name=loose.as_text(hosted.get("id")), version=version, steps=_at(step))


def _declared(
    run: Recording, prompts: list[Ingredient], notes: list[Annotation], rewritten: set[str]
) -> list[Ingredient]:
    """A declaration names the system prompt of the next model call. Several before one call are listed apart."""
    next_call: dict[int | str | None, int | str | None] = {}
    upcoming = None
    for step in reversed(run.steps.values()):
        next_call[steps.index_of(step)] = upcoming
        upcoming = steps.index_of(step) if step.kind == "model" else upcoming
    next_call[None] = upcoming
    used_by = {index: at for at, each in enumerate(prompts) if each.digest for index in each.steps}
    claims: dict[int | None, dict[tuple[str, str | None], None]] = {}
    for note in notes:
        claims.setdefault(used_by.get(next_call[note.after] or ""), {})[note.name, _version(note)] = None
    for at, names in claims.items():
        declared = [Ingredient(name=name, version=version) for name, version in names]
        if at is not None and prompts[at].digest in rewritten:
            continue
        if at is not None and len(declared) == 1:
            prompts[at] = replace(prompts[at], name=declared[0].name, version=declared[0].version)
        else:
            prompts += declared
    return prompts


def _tools(step: Step, request: ModelRequest) -> Iterator[Ingredient]:
    for tool in request.tools:
        digest = _digest([tool.name, tool.description, tool.parameters])
        excerpt = steps.shorten(tool.description or "", _EXCERPT)
        yield Ingredient(name=tool.name, digest=digest, steps=_at(step), excerpt=excerpt)


def _models(run: Recording) -> Iterator[Ingredient]:
    for step_id, said in runs.answers_of(run).items():
        step = run.steps[step_id]
        if "model" not in content.lacks(step.details):
            yield Ingredient(name=step.name, version=said.model, digest=said.fingerprint, steps=_at(step))


def _documents(run: Recording) -> Iterator[Ingredient]:
    choices = Choices(run)
    for step in run.steps.values():
        for each in choices.of(step) if content.kind_of(step) == "retrieval" else ():
            name, excerpt = steps.shorten(each.id or "", 2 * _EXCERPT), steps.shorten(each.text, _EXCERPT)
            yield Ingredient(name=name, digest=each.digest, steps=_at(step), chosen=each.chosen, excerpt=excerpt)


def _settings(run: Recording, notes: list[Annotation]) -> Iterator[Ingredient]:
    for name, value in flag_readings(run):
        yield _setting(name, value)
        yield from (_setting(f"{name}.{field}", item) for field, item in loose.table(value).items())
    for note in notes:
        if note.kind not in ("prompt", "tool") and (version := _version(note)):
            yield Ingredient(name=note.name, version=version, excerpt=note.kind)


def _setting(name: str, value: Any) -> Ingredient:
    text = "null" if value is None else loose.as_text(value)
    if isinstance(value, dict | list) or len(text) > _LONGEST_VERSION:
        return Ingredient(name=name, digest=_digest(value), excerpt=steps.shorten(text, _EXCERPT))
    return Ingredient(name=name, version=text)


def _code(run: Recording, commit: str | None) -> Iterator[Ingredient]:
    if commit:
        branch = loose.text(loose.table(run.conditions.get("git")).get("branch"))
        yield Ingredient(name="commit", digest=commit, excerpt=branch)
    if run.patch:
        yield Ingredient(name="uncommitted changes", digest=digest_of(run.patch.read().decode(errors="replace")))
    sources = (run.start_up.sources if run.start_up else {}) | run.sources
    yield from (Ingredient(name=path, digest=each.sha256[:16]) for path, each in sources.items() if each.body)
    if image := loose.word(run.conditions.get("image")):
        yield Ingredient(name="image", version=image)
