"""The manual's pages, as their code blocks, commands, links and anchors."""

import re
import shlex
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

REPOSITORY = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (REPOSITORY / "docs").glob("*.md"))]


class Block(NamedTuple):
    """`output` is the text block that follows with nothing between them."""

    language: str
    text: str
    place: str
    output: str | None


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((REPOSITORY / page).read_text(encoding="utf-8"))


def blocks(page, *languages):
    tokens = _tokens(page)
    for token, after in zip(tokens, [*tokens[1:], None], strict=True):
        if token.type == "fence" and token.info in languages:
            output = after.content if after and (after.type, after.info) == ("fence", "text") else None
            yield Block(token.info, token.content, f"{page}:{token.map[0] + 1}", output)


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def code_spans(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    return [
        token.attrs.get("href") or token.attrs["src"] for token in _inline(page) if token.type in ("link_open", "image")
    ]


def anchors(page):
    """As GitHub makes them."""
    tokens, seen = _tokens(page), Counter()
    for token, title in pairwise(tokens):
        if token.type == "heading_open":
            anchor = re.sub(r"[^\w\- ]", "", "".join(each.content for each in title.children).lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def command_lines(block):
    lines = block.text.replace("\\\n", " ").splitlines()
    if block.language == "sh":
        return [line for line in lines if line.strip()]
    start = {"console": r"\$ ", "yaml": r"\s*- run: ", "text": r"\s*(?=unspool [a-z-])"}[block.language]
    return [line[found.end() :] for line in lines if (found := re.match(start, line))]


def unspool_calls(line):
    """The arguments of each `unspool` in a line of shell."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands = [[]]
    for word in lexer:
        commands.append([]) if word and not word.strip("();<>|&") else commands[-1].append(word)
    for words in commands:
        if words[:2] == ["xargs", "-r"]:
            words = [*words[2:], "WORD"]
        while words and re.match(r"[A-Z_]+=", words[0]):
            words = words[1:]
        if words[:1] == ["unspool"]:
            yield words[1:]
