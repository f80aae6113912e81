"""One sign-in under way. The browser carries all of it in a cookie, so any copy of the server can finish it.

The cookie needs no signature: whoever changes it only spoils their own attempt.
"""

from __future__ import annotations

import hmac
import re
import secrets
from base64 import urlsafe_b64encode
from dataclasses import dataclass
from hashlib import sha256
from urllib.parse import parse_qsl, quote, unquote, urlencode

LIFE = 600  # seconds

_HOME = "/runs"
_LONGEST_FRAGMENT = 1000  # with its escapes, it must fit a cookie
_COOKIE = re.compile(r"([0-9a-f]{64})\.(.*)")


@dataclass(frozen=True)
class Attempt:
    seed: str
    fragment: str

    @classmethod
    def new(cls, fragment: str) -> Attempt:
        return cls(secrets.token_hex(32), _plain(fragment))

    @classmethod
    def resumed(cls, cookie: str, state: str) -> Attempt | None:
        """None unless this browser began the attempt that `state` belongs to."""
        if not (found := _COOKIE.fullmatch(cookie)):
            return None
        attempt = cls(found[1], _plain(unquote(found[2])))
        return attempt if hmac.compare_digest(attempt.state.encode(), state.encode(errors="replace")) else None

    @property
    def cookie(self) -> str:
        return f"{self.seed}.{quote(self.fragment, safe='')}"

    @property
    def state(self) -> str:
        return _digest(f"state {self.seed}")

    @property
    def nonce(self) -> str:
        return _digest(f"nonce {self.seed}")

    @property
    def verifier(self) -> str:
        return _digest(f"verifier {self.seed}")

    @property
    def challenge(self) -> str:
        return _digest(self.verifier)

    def fragment_with(self, token: str) -> str:
        """A token that came with the link is left out, or the page might take that one."""
        path, _, query = self.fragment.partition("?")
        kept = [pair for pair in parse_qsl(query, keep_blank_values=True) if pair[0] != "token"]
        return f"{path}?{urlencode([*kept, ('token', token)], quote_via=quote)}"


def _plain(fragment: str) -> str:
    escaped = quote(fragment.removeprefix("#"), safe="/?&=%+:,@", errors="replace")
    return escaped if re.match("/[^/?]", escaped) and len(escaped) <= _LONGEST_FRAGMENT else _HOME


def _digest(text: str) -> str:
    return urlsafe_b64encode(sha256(text.encode()).digest()).decode().rstrip("=")
