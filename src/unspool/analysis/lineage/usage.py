"""Finding runs by an ingredient. The catalog keeps names, versions and digests, and none of their content."""

from __future__ import annotations

from unspool.analysis.lineage.views import Lineage, by_sort

Uses = list[list[str]]  # each a sort, a name, a version and a digest

_SHORTEST_DIGEST = 7


def uses_of(lineage: Lineage) -> Uses:
    """A document that was retrieved and passed over was not used."""
    sorts = by_sort(lineage).items()
    used = ((sort, each) for sort, ingredients in sorts for each in ingredients if each.chosen is not False)
    return [[sort, each.name, each.version or "", each.digest or ""] for sort, each in used]


def has_used(uses: Uses, wanted: str) -> bool:
    """`wanted` is a name, a version, a digest or its start, or `NAME@` one of the last two; perhaps after `SORT:`."""
    return any(_fits(use, text) for use in uses for text in {wanted, wanted.removeprefix(f"{use[0]}:")})


def _fits(use: list[str], wanted: str) -> bool:
    _, name, version, digest = use
    marks = {wanted, wanted.removeprefix(f"{name}@"), wanted.removeprefix(f"{name}:")} - {""}
    is_digest = any(len(mark) >= _SHORTEST_DIGEST and digest.startswith(mark) for mark in marks)
    return bool(wanted) and (wanted == name or version in marks or is_digest)
