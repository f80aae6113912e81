"""What `unspool.lineage` returns."""

from __future__ import annotations

from dataclasses import dataclass, field

from unspool.analysis.views import Printable


@dataclass(frozen=True, kw_only=True)
class Ingredient(Printable):
    """One thing that went into a run, with the `version` that was declared for it and the `digest` of its content.

    `steps` are those that used it. Only a document can be not `chosen`: it was retrieved, and reached no prompt.
    """

    name: str
    version: str | None = None
    digest: str | None = None
    steps: list[int | str] = field(default_factory=list)
    chosen: bool | None = None
    excerpt: str = ""


@dataclass(frozen=True, kw_only=True)
class Lineage(Printable):
    """`code` has the commit and the source files that it does not hold, and `runs` those of services called."""

    id: str
    commit: str | None
    prompts: list[Ingredient]
    models: list[Ingredient]
    tools: list[Ingredient]
    documents: list[Ingredient]
    settings: list[Ingredient]
    code: list[Ingredient]
    runs: list[Ingredient]


def by_sort(lineage: Lineage) -> dict[str, list[Ingredient]]:
    """Under the words that `runs --used` takes before a colon."""
    return {
        "prompt": lineage.prompts,
        "model": lineage.models,
        "tool": lineage.tools,
        "document": lineage.documents,
        "setting": lineage.settings,
        "code": lineage.code,
        "run": lineage.runs,
    }
