"""A model call's context window: what fills it, and what is new in it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, count, islice
from operator import is_not
from typing import NamedTuple

from unspool.analysis.memory import shared_start
from unspool.analysis.viewer.images import without_pictures
from unspool.analysis.viewer.shapes import Share
from unspool.formats import loose
from unspool.formats.call import Message, ModelRequest
from unspool.model.run import Step

_CALLS_TRIED = 8  # agents that take turns each carry on a conversation of their own
_MEDIA = ("image", "audio", "file")
_MEDIA_CHARACTERS = 4000  # providers count about a thousand tokens for an image, whatever its bytes


Sizes = Counter[tuple[str, str | None]]  # characters, by source and tool


class News(NamedTuple):
    """How a request differs from that of the `previous` call."""

    previous: Step | None
    messages: list[int]
    dropped: int = 0
    system: bool = False
    tools: bool = False


def news_in(asked: ModelRequest, earlier: Iterable[Step], request_of: Callable[[Step], ModelRequest]) -> News:
    """Against the call, of the `earlier` ones with the latest first, that it has the most in common with."""
    best = News(None, list(range(len(asked.messages))))
    for step in islice(earlier, _CALLS_TRIED):
        before = request_of(step)
        new = _new(asked.messages, before.messages)
        dropped = len(before.messages) - len(asked.messages) + len(new)
        news = News(step, new, dropped, before.system != asked.system, before.tools != asked.tools)
        if best.previous is None or (len(new), news.system) < (len(best.messages), best.system):
            best = news
        if not (dropped or news.system):
            break
    return best


def same_start(one: Sequence[object], other: Sequence[object]) -> int:
    """How many of the very same objects both begin with. It is quick, however long a history is."""
    return next(compress(count(), map(is_not, one, other)), min(len(one), len(other)))


def with_message(sizes: Sizes, messages: list[Message], at: int) -> Sizes:
    """`sizes` are those of the messages before this one."""
    sizes = sizes.copy()
    for part in messages[at].parts:
        size = len(without_pictures(part.text)) + len(loose.as_text(part.arguments))
        if part.kind in _MEDIA:
            sizes["media", None] += _MEDIA_CHARACTERS
        elif part.kind == "tool_result":
            sizes["tool_result", part.name or _tool_of(part.call_id, messages, at)] += size
        else:
            sizes["reasoning" if part.kind == "reasoning" else _speaker(messages[at].role), None] += size
    return sizes


def shares_of(asked: ModelRequest, of_messages: Sizes, input_tokens: int | None) -> list[Share]:
    tools = sum(len(each.name + (each.description or "") + loose.as_text(each.parameters)) for each in asked.tools)
    sizes = Sizes({("system", None): len(asked.system), ("tools", None): tools})
    sizes.update(of_messages)
    rate = (input_tokens or 0) / (sizes.total() or 1)
    return [
        Share(source=source, name=name, characters=size, tokens=None if input_tokens is None else round(size * rate))
        for (source, name), size in sizes.items()
        if size
    ]


def _tool_of(call_id: str | None, messages: list[Message], at: int) -> str | None:
    earlier = (part for back in range(at, -1, -1) for part in reversed(messages[back].parts))
    return next((part.name for part in earlier if part.kind == "tool_call" and part.call_id == call_id), None)


def _speaker(role: str) -> str:
    return "system" if role in ("system", "developer") else "assistant" if role in ("assistant", "model") else "user"


def _new(now: list[Message], before: list[Message]) -> list[int]:
    """A message that was there before is not new wherever it now stands, but one more like it is."""
    same = same_start(now, before)
    same += shared_start(now[same:], before[same:])
    left = Counter(map(repr, before[same:]))
    new = []
    for at in range(same, len(now)):
        if left and left[key := repr(now[at])]:
            left[key] -= 1
        else:
            new.append(at)
    return new
