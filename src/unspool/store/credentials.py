"""Finding credentials in what a run stores, and replacing them with placeholders."""

from __future__ import annotations

import binascii
import json
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from urllib.parse import quote, unquote_to_bytes

from unspool.model.event_frames import resealed
from unspool.model.prefixes import RecentTexts, common_suffix
from unspool.store import secret_rules as rules
from unspool.store.placeholders import has_placeholder, placeholder
from unspool.store.secret_rules import Secrecy

_QUERY_PAIR = r"(?<=[?&#])([^=&#]+)=([^&#]+)"
_COOKIE = r"(^|;\s*)([^=;]+)=([^;]+)"
_COOKIE_HEADERS, _URL_HEADERS = ("cookie", "set-cookie"), ("location", "referer", "content-location")
_MAX_PLAIN_HEADERS = 500
_TRIVIAL = rb"(?i)x*|\d{1,3}|true|false|yes|no|on|off|none|null"
_MAX_HUNTED = 400  # beyond those from the environment; cookies and tokens can change on every call
_MARGIN = 1024  # longer than a credential with its name

_Found = tuple[str, Secrecy, int, int]  # a name, what it says, and where its value lies


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def flag_values(argv: list[str]) -> dict[str, str]:
    """A command's `--flag value`, `--flag=value` and `NAME=value`, to be judged like variables."""
    pairs = [word.partition("=")[::2] if "=" in word else (word, after) for word, after in pairwise([*argv, ""])]
    return {name: value for name, value in pairs if (name[:1] == "-" or name.isupper()) and value[:1] != "-"}


class Credentials:
    """The credentials met so far in one run. Callers serialise their use of it.

    `secret` and `harmless` are names that the user has ruled on.
    """

    def __init__(
        self, environment: Mapping[str, str], secret: Iterable[str] = (), harmless: Iterable[str] = ()
    ) -> None:
        self._ruled = {name.lower(): Secrecy.CERTAIN for name in secret}
        self._marks = (*rules.FIELD_MARKS, *map(_bytes, self._ruled))
        self._ruled |= {name.lower(): Secrecy.NONE for name in harmless}
        self._hunted: dict[bytes, bytes] = {}
        self._evictable: deque[bytes] = deque()
        self._met: Counter[str] = Counter()
        self._recent = RecentTexts[bytes]()
        self._learnt: list[bytes] = []
        self._plain_headers: set[str] = set()
        for name, value in environment.items():
            self.variable(name, value)
            self._evictable.clear()
        self._learnt.clear()

    def twin(self) -> Credentials:
        """A filter that knows what this one does, and learns by itself from here on."""
        twin = Credentials({})
        twin._ruled, twin._marks = self._ruled, self._marks
        twin._hunted, twin._met = dict(self._hunted), Counter(self._met)
        return twin

    def known_values(self) -> list[bytes]:
        return list(self._hunted)

    def take_learnt(self) -> list[bytes]:
        """The values newly recognised since the last call. They may have been written earlier, unrecognised."""
        learnt, self._learnt = self._learnt, []
        return learnt

    def hunt(self, name: str, value: bytes) -> None:
        """From now on, replace this value wherever it turns up, also escaped for JSON or a URL."""
        if value.startswith(b"eyJ") and value.count(b".") == 2:
            value = value.rpartition(b".")[2] if len(value) - value.rfind(b".") > 8 else value
        if value in self._hunted or has_placeholder(value):
            return
        self._met[name] += 1
        escaped = json.dumps(value.decode(errors="replace"))[1:-1].encode()
        forms = {value, escaped, escaped.replace(b"/", b"\\/"), quote(value, safe="").encode(), unquote_to_bytes(value)}
        for form in forms:
            self._hunted[form] = placeholder(f"{name}#{self._met[name]}", form)
            self._evictable.append(form)
            self._learnt.append(form)
        while len(self._evictable) > _MAX_HUNTED:
            self._hunted.pop(self._evictable.popleft(), None)

    def variable(self, name: str, value: str, *, wary: bool = False) -> str:
        """An environment variable's value. `wary` also hides what merely looks like a key."""
        raw = _bytes(value)
        if wary and name.lower() not in self._ruled and rules.looks_generated(raw):
            self.hunt(name, raw)
        return _text(self.scrub(self._judge(name, self._secrecy(name), raw), hide_short=True))

    def url(self, url: str) -> str:
        def hide(pair: re.Match[str]) -> str:
            return f"{pair[1]}={_text(self._judge(pair[1], self._secrecy(pair[1]), _bytes(pair[2])))}"

        return _text(self.scrub(_bytes(re.sub(_QUERY_PAIR, hide, url)), hide_short=True))

    def headers(self, headers: Iterable[Iterable[str]]) -> list[list[str]]:
        return [[name, value if self._is_plain(name) else self._header(name.lower(), value)] for name, value in headers]

    def command(self, argv: list[str]) -> list[str]:
        flags = {value: self.variable(name, value) for name, value in flag_values(argv).items() if value}
        return [flags.get(word) or _text(self.scrub(_bytes(word), hide_short=True)) for word in argv]

    def file(self, path: str, content: bytes) -> bytes:
        """A file's content, with the credentials that its kind of file gives away."""
        if len(content) < 4096 and re.search(rules.KEY_FILE, path):
            self._judge(path, Secrecy.LIKELY, content.strip())
        if path.endswith(".pgpass"):
            content = self._hide(
                content, [("password", Secrecy.CERTAIN, *m.span(1)) for m in re.finditer(rules.PGPASS_ENTRY, content)]
            )
        is_config = bool(re.search(rules.CONFIG_FILE, path))
        if is_config:
            content = self._hide(content, self._settings(content, wary=".env" in path))
        if is_config or path.endswith((".py", ".json")):
            content = self._hide(content, self._fields(content, vague=True), hide_short=not path.endswith(".py"))
        return self.scrub(content)

    def patch(self, patch: bytes) -> bytes:
        """A git diff, each part by the rules for its file."""
        parts = re.split(rb"(?m)^(?=diff --git )", patch)
        return b"".join(self.file(part.partition(b"\n")[0].decode(errors="replace"), part) for part in parts)

    def scrub(self, data: bytes, *, hide_short: bool = False) -> bytes:
        """Replace known credentials, and those that a shape or a field's name gives away.

        `hide_short` also replaces, in its field alone, a password too plain to be hunted elsewhere. That is
        for what the program sends. What it receives must be replaced everywhere or nowhere, or a replay differs.
        """
        if not hide_short:
            return self._replace(self._search(data, hide_short))
        shared, earlier = self._recent.take(data)
        start = max(shared - 2 * _MARGIN, 0)
        # Tool schemas follow the history. An ending that was stored as it is needs no second look.
        unchanged = common_suffix(memoryview(data)[shared:], earlier or b"")
        end = len(data) - max(unchanged - 2 * _MARGIN, 0)
        searched = self._search(data[start:end], hide_short)
        if end < len(data):  # likewise, the cut may have parted a value from its end
            searched = searched[:-_MARGIN] + data[end - _MARGIN :]
        if start and earlier:  # the cut may have parted a name from its value, so its first margin is not used
            searched = earlier[: start + _MARGIN] + searched[_MARGIN:]
        self._recent.keep(data, data if searched == data else searched)
        return self._replace(searched)

    def _replace(self, data: bytes) -> bytes:
        original = data
        for value in sorted([value for value in self._hunted if value in data], key=len, reverse=True):
            data = data.replace(value, self._hunted[value])
        return data if data is original else resealed(original, data)

    def _search(self, data: bytes, hide_short: bool) -> bytes:
        for mark, shape in rules.SHAPES:
            if mark in data:
                for value in re.findall(shape, data):
                    self.hunt(mark.decode(), value)
        if b"PRIVATE KEY-----" in data:
            for block in re.findall(rules.PRIVATE_KEY, data):
                for line in re.findall(rb"[A-Za-z0-9+/=]{16,}", re.sub(rb"\\+[nr]", b" ", block)):
                    self.hunt("private key", line)
        for mark, shape in rules.CONNECTION_STRINGS:  # however plain it is, and wherever the string stands
            if mark in data:
                places = [found.span(found.lastindex or 0) for found in re.finditer(shape, data)]
                data = self._hide(data, [("password", Secrecy.CERTAIN, *place) for place in places])
        return self._hide(data, self._fields(data), hide_short=hide_short)

    def _hide(self, data: bytes, places: Iterable[_Found], *, hide_short: bool = True) -> bytes:
        hidden = None
        for name, level, start, end in places:
            judged = self._judge(name, level, data[start:end])
            if hide_short and judged != data[start:end]:
                hidden = hidden or bytearray(data)
                hidden[start:end] = judged
        return bytes(hidden) if hidden else data

    def _judge(self, name: str, level: Secrecy, value: bytes) -> bytes:
        """What to store for a value met under a name. One that is distinctive is hunted from then on."""
        if level is Secrecy.NONE or has_placeholder(value):
            return value
        if value in self._hunted:
            return self._replace(value)
        if rules.is_credential(level, value):
            self.hunt(name, value)
            return self._replace(value)
        if level is Secrecy.CERTAIN and not (
            re.fullmatch(_TRIVIAL, value) or rules.is_a_name(value) or value[:1] in b"{["
        ):
            return b"0" * len(value) if value.isdigit() else placeholder(name, value)
        return value

    def _settings(self, content: bytes, *, wary: bool) -> Iterator[_Found]:
        for found in re.finditer(rules.SETTING, content):
            name, group = found[1].decode(), found.lastindex or 0
            is_key = wary and name.lower() not in self._ruled and rules.looks_generated(found[group])
            if wary or group < 4 or not found[group].isdigit():  # zeros would be no number in TOML
                yield name, Secrecy.LIKELY if is_key else self._secrecy(name), *found.span(group)

    def _fields(self, data: bytes, *, vague: bool = False) -> Iterator[_Found]:
        """In traffic a vague name counts for nothing: a `key` or a `signature` there is usually data."""
        if b"@" in data and b"://" in data:
            for found in re.finditer(rules.URL_CREDENTIAL, data):
                yield "password", Secrecy.CERTAIN if found[1] else Secrecy.VAGUE, *found.span(found.lastindex or 0)
        lowered = data.lower()
        for mark in self._marks:
            position = lowered.find(mark)
            while position >= 0:
                if not data.startswith(b'"key"', position - 1) and (field := self._field(data, position, vague)):
                    yield field
                position = lowered.find(mark, position + len(mark))

    def _field(self, data: bytes, position: int, vague: bool) -> _Found | None:
        found = rules.FIELD.match(data, position)
        start = found and rules.FIELD_NAME_START.search(data, max(position - 30, 0), position)
        if not (found and start):
            return None
        name, joint, group = (start[0] + found["rest"]).decode(), found["joint"], found.lastgroup or ""
        level, before = self._secrecy(name), data[max(start.start() - 1, 0) : start.start()]
        if level is Secrecy.VAGUE and not (vague or "credential" in name.lower()):
            return None
        is_flag = name.startswith("-")
        is_in_a_form = joint.endswith(b"\r\n\r\n") or (joint == b"=" and before in (b"", b"?", b"&"))
        if not (is_in_a_form or re.search(rb"[:=>]", joint)):  # a flag and its value, or `getenv("NAME", "default")`
            if not (is_flag or (b"," in joint and name.isupper() and group != "bare")):
                return None
        elif group == "bare" and not (is_flag or is_in_a_form):
            # Outside a query or a form, `api_key=settings.key` is code, which agents read and write too.
            is_mixed = level is Secrecy.CERTAIN and re.fullmatch(rb"(?=.*\d)[^._]{8,}", found[group])
            if not (is_mixed or rules.looks_random(found[group])):
                return None
        if level is Secrecy.LIKELY and name.lower() in ("token", "pass"):  # as in logprobs
            level = Secrecy.VAGUE
        return name, level, *found.span(group)

    def _secrecy(self, name: str) -> Secrecy:
        return self._ruled.get(name.lower().lstrip("-"), rules.secrecy(name))

    def _is_plain(self, header: str) -> bool:
        if header not in self._plain_headers:
            if header.lower() in (*_COOKIE_HEADERS, *_URL_HEADERS) or self._secrecy(header.lower()) is not Secrecy.NONE:
                return False
            if len(self._plain_headers) < _MAX_PLAIN_HEADERS:
                self._plain_headers.add(header)
        return True

    def _header(self, name: str, value: str) -> str:
        if name in _COOKIE_HEADERS:
            return re.sub(_COOKIE, self._cookie, value, count=1 if name == "set-cookie" else 0)
        if name in _URL_HEADERS:
            return self.url(value)
        level, (scheme, space, rest) = self._secrecy(name), value.partition(" ")
        if space and scheme.lower() == "basic":
            with suppress(ValueError):
                self._judge("password", Secrecy.CERTAIN, binascii.a2b_base64(rest).partition(b":")[2])
        if space and (name.endswith("authorization") or scheme.lower() in ("bearer", "basic", "token")):
            hidden = (
                placeholder(name, _bytes(rest)) if " " in rest else self._judge(name, Secrecy.CERTAIN, _bytes(rest))
            )
            return f"{scheme} {_text(hidden)}"
        return _text(self._judge(name, max(level, Secrecy.LIKELY) if len(value) >= 16 else level, _bytes(value)))

    def _cookie(self, found: re.Match[str]) -> str:
        name, value = found[2], _bytes(found[3])
        level = (
            Secrecy.CERTAIN
            if rules.SESSION_COOKIE.search(name)
            else Secrecy.LIKELY
            if len(value) >= 20
            else Secrecy.VAGUE
        )
        return f"{found[1]}{name}={_text(self._judge('cookie', self._ruled.get(name.lower(), level), value))}"
