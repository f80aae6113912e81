"""JSON, and streams of it. Each string is scanned by itself, and the pieces of a streamed text together."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from unspool.analysis.redaction.decoding import escapes
from unspool.analysis.redaction.decoding.history import History, history_in
from unspool.analysis.redaction.edits import Edit, applied, by_piece, disjoint, shifted
from unspool.formats.loose import is_deeper, parse_json

if TYPE_CHECKING:
    from unspool.analysis.redaction.decoding.scanner import Scanner

_TOKEN = re.compile(r'"((?:[^"\\]++|\\.)*+)"(\s*+:)?|(-?[0-9][0-9.eE+-]*+)', re.DOTALL)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_OPENS = re.compile(r'\ufeff?\s*[\[{"]')
_LINE = re.compile(r"(?m)^\ufeff?(?:data: ?([^\r\n]*+)|(\{[^\r\n]*+))")
_STORED_BYTES = re.compile(r'"\$": ?"byte(?:s|array)", ?"value": ?\Z')
_OF_A_MODEL = re.compile(r'data: ?\{[^\n]{0,2000}?"(?:delta|choices|candidates)"|\A\{"model": ?"[^\n]*"done"')
_GEMINI_LIST = re.compile(r'\s*\[\s*\{\s*"candidates"')
_PLACE = re.compile(r'"\w{0,20}[iI]ndex":\s*\d+|\A\s*\{\s*"type":\s*"[^"]*"')
_LOGPROBS = re.compile(r'"logprobs(?:Result)?"\s*:\s*(?=[\[{])')
_STREAMED = frozenset(
    {"content", "text", "delta", "arguments", "partial_json", "thinking", "reasoning", "reasoning_content"}
    | {"response", "input", "refusal", "transcript", "token", "chunk", "generation", "completion", "outputText"}
)
_LONGEST_PIECE = 64  # of a text in a list that may be a stream's, such as what a generator gave
_DEEPEST = 150  # levels of JSON that are walked; a deeper document is read as prose
_decoder = json.JSONDecoder(strict=False)


class _Piece(NamedTuple):
    """A string that may go on in another. `written` is None outside JSON."""

    start: int
    text: str
    written: str | None

    def placed(self, edits: Sequence[Edit[str]]) -> list[Edit[str]]:
        is_escaped = self.written is not None and (self.written != self.text or not all(map(_is_safe, edits)))
        return shifted(escapes.json_string(self.written or "").restored(edits) if is_escaped else edits, self.start)


class _Reading:
    """The edits of one text. A model's stream is `joined`: a piece of it means nothing by itself."""

    def __init__(self, scanner: Scanner, text: str, *, joined: bool, is_a_stream: bool) -> None:
        self._scanner, self._text, self._joined, self._is_a_stream = scanner, text, joined, is_a_stream
        self._edits: list[Edit[str]] = []
        self._pieces: dict[Hashable, list[_Piece]] = {}
        self._documents: list[tuple[int, int]] = []

    def add(self, start: int, end: int, *, is_data: bool = False) -> None:
        """One event, as JSON if it is that."""
        written = self._text[start:end]
        if _OPENS.match(written) and (document := parse_json(written.removeprefix("\ufeff"))) is not None:
            self.add_document(start, end, document)
        elif written:
            self._edits += shifted(self._scanner.prose(written), start)
            if is_data:
                self._pieces.setdefault("data", []).append(_Piece(start, written, None))

    def add_document(self, start: int, end: int, document: Any) -> None:
        scanner, text, field, met = self._scanner, self._text, "", Counter[str]()
        if scanner.finder.reads_documents:
            scanner.finder.read_document(document)
        self._documents.append((start, end))
        place = tuple(_PLACE.findall(text[start:end])) if self._joined else ()
        after_key = start
        for token in _TOKEN.finditer(text, start, end):
            if (written := token[1]) is None:
                self._number(token, field)
                continue
            value = _decoder.decode(f'"{written}"') if "\\" in written else written
            piece, is_an_item = _Piece(token.start(1), value, written), token.start() - after_key > 1
            if token[2]:
                field, after_key, edits = value, token.end(), scanner.text(value)
            elif field == "value" and _STORED_BYTES.search(text, max(token.start() - 32, 0), token.start()):
                found = scanner.data(value.encode("latin-1", "replace"))
                edits = [Edit(each.start, each.end, each.new.decode("latin-1")) for each in found]
            elif self._joined and field in _STREAMED:
                met[field] += 1
                self._pieces.setdefault((field, place, met[field]), []).append(piece)
                continue
            else:
                edits = scanner.text(value) or scanner.finder.in_field(field, value)
                if (is_an_item or field in _STREAMED) and (self._is_a_stream or len(value) <= _LONGEST_PIECE):
                    self._pieces.setdefault(None if self._joined else field, []).append(piece)
            if edits:
                self._edits += piece.placed(edits)

    def edits(self) -> list[Edit[str]]:
        self._pieces.pop(None, None)
        across = [edit for name, pieces in self._pieces.items() for edit in self._across(name, pieces)]
        edits = disjoint([*across, *self._edits])
        return disjoint([*self._without_logprobs(), *edits]) if edits and '"logprobs' in self._text else edits

    def _number(self, token: re.Match[str], field: str) -> None:
        if edits := self._scanner.finder.in_field(field, token[0]) or self._scanner.text(token[0]):
            new = applied(token[0], edits)
            self._edits.append(Edit(*token.span(), new if _NUMBER.fullmatch(new) else json.dumps(new)))

    def _across(self, name: Hashable, pieces: list[_Piece]) -> Iterator[Edit[str]]:
        texts, is_joined = [piece.text for piece in pieces], isinstance(name, tuple)
        if is_joined or len(pieces) > 1:
            whole = "".join(texts)
            found = self._scanner.text(whole) if self._is_a_stream else self._scanner.finder.known_in(whole)
            if not is_joined:  # those inside one piece have been found there
                ends = list(accumulate(map(len, texts)))
                found = [edit for edit in found if ends[bisect_right(ends, edit.start)] < edit.end]
            edits: dict[int, list[Edit[str]]] = {}
            for number, edit in by_piece(texts, found):
                edits.setdefault(number, []).append(edit)
            for number, own in edits.items():
                yield from pieces[number].placed(own)

    def _without_logprobs(self) -> Iterator[Edit[str]]:
        """They spell the text out token by token, with its bytes and what else each token might have been."""
        for start, end in self._documents:
            at, written = 0, self._text[start:end]
            while key := _LOGPROBS.search(written, at):
                try:
                    value, at = _decoder.raw_decode(written, key.end())
                except ValueError:
                    break
                if value:
                    self._scanner.finder.note_dropped("logprobs", self._text)
                    yield Edit(start + key.end(), start + at, "[]" if isinstance(value, list) else "null")


def edits(scanner: Scanner, text: str) -> list[Edit[str]] | None:
    """None if the text is neither JSON nor a stream."""
    if (history := history_in(text)) and not is_deeper(history.rest, _DEEPEST):
        return _in_request(scanner, text, history)
    if _OPENS.match(text) and (document := parse_json(text.removeprefix("\ufeff"))) is not None:
        is_a_stream = _GEMINI_LIST.match(text) is not None
        reading = _Reading(scanner, text, joined=is_a_stream, is_a_stream=is_a_stream)
        for start, end, inner in _items(text) if is_a_stream else [(0, len(text), document)]:
            reading.add_document(start, end, inner)
        return reading.edits()
    lines = list(_LINE.finditer(text)) if "data:" in text or "\n{" in text else []
    if len(lines) < 2:
        return None
    joined = _OF_A_MODEL.search(text) is not None
    # The rows of a file and MCP's messages each stand alone, and would run into one another.
    is_a_stream = joined or (any(line[1] for line in lines) and '"jsonrpc"' not in text)
    reading, at = _Reading(scanner, text, joined=joined, is_a_stream=is_a_stream), 0
    for line in lines:
        start, end = line.span(line.lastindex or 0)
        if line[1] is not None or parse_json(line[2]) is not None:
            reading.add(at, start)
            reading.add(start, at := end, is_data=True)
    if not at:
        return None
    reading.add(at, len(text))
    return reading.edits()


def _in_request(scanner: Scanner, text: str, history: History) -> list[Edit[str]]:
    reading = _Reading(scanner, text, joined=False, is_a_stream=False)
    reading.add_document(0, history.messages[0][0], history.rest)
    reading.add_document(history.messages[-1][1], len(text), None)
    found = reading.edits()
    for number, (start, end) in enumerate(history.messages):
        message = text[start:end]
        if own := scanner.once((history.key, number), message, partial(_in_message, scanner, history.key, number)):
            found += shifted(own, start)
    return sorted(found)


def _in_message(scanner: Scanner, key: str, number: int, message: str) -> list[Edit[str]]:
    if (document := parse_json(message)) is None:
        return scanner.prose(message)
    reading = _Reading(scanner, message, joined=False, is_a_stream=False)
    reading.add_document(0, len(message), {key: {str(number): document}})  # where a path finds it
    return reading.edits()


def in_events(scanner: Scanner, events: list[str]) -> list[Edit[str]]:
    """The edits of a model's events, which are joined with nothing between them."""
    reading = _Reading(scanner, "".join(events), joined=True, is_a_stream=True)
    for start, end in pairwise(accumulate(map(len, events), initial=0)):
        reading.add(start, end)
    return reading.edits()


def embedded(text: str) -> Iterator[Any]:
    """The JSON objects in a prompt or a log."""
    at, tries = 0, 50  # each failure costs a pass over the text
    opening = re.compile(r'\{\s*"')
    while tries and (found := opening.search(text, at)):
        try:
            document, at = _decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError):
            at, tries = found.end(), tries - 1
            continue
        if not is_deeper(document, _DEEPEST):
            yield document


def _items(text: str) -> Iterator[tuple[int, int, Any]]:
    """Of a valid list."""
    at, item = text.index("[") + 1, re.compile(r"[^\s,\]]")
    while found := item.search(text, at):
        document, at = _decoder.raw_decode(text, found.start())
        yield found.start(), at, document


def _is_safe(edit: Edit[str]) -> bool:
    return json.dumps(edit.new)[1:-1] == edit.new
