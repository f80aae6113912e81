"""What counts as a credential. A name and a value are weighed together: the vaguer the name, the more random
the value has to look. A miss stores a secret, but a false alarm changes what a replay sees.
"""

from __future__ import annotations

import re
from enum import IntEnum
from functools import lru_cache


class Secrecy(IntEnum):
    """What a name says of its value."""

    NONE = 0
    VAGUE = 1  # `key`, `auth`: a credential if it looks random
    LIKELY = 2  # `token`: if it is long or varied
    CERTAIN = 3  # `password`, `api_key`: whatever it is


_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CERTAIN = {"secret", "password", "passwd", "passphrase", "apikey", "authorization", "privatekey", "pgpassword"}
_CERTAIN_KEYS = {"api", "access", "private", "secret", "subscription", "account", "signing", "encryption", "master"}
_CERTAIN_TOKENS = {"access", "refresh", "auth", "api", "id", "session", "security", "bearer", "bot"}
_LIKELY = {"token", "jwt", "pat", "pass", "pwd"}
_VAGUE = {"key", "keys", "tokens", "auth", "credential", "credentials", "secrets", "sig", "signature", "cookie"}
_QUALIFIERS = {"prod", "production", "dev", "test", "staging", "live", "value", "old", "new", "b", "base", "hex"}
_ABOUT_A_SECRET = {
    "url",
    "uri",
    "endpoint",
    "file",
    "path",
    "dir",
    "name",
    "type",
    "header",
    "host",
    "sock",
    "id",
    "arn",
}
_NOT_SECRET = {"idempotency", "page", "next", "continuation", "cache", "public", "sort", "partition", "primary"}
_NOT_SECRET |= {"ratelimit", "websocket", "cursor", "stop", "eos", "bos", "pad", "unk"}
SESSION_COOKIE = re.compile(r"(?i)sess|sid|auth|token|csrf|jwt|login|remember")

# Each shape has a literal that every match holds, so most text is passed by a plain search. Patterns that are
# seldom needed are left for `re` to compile when they are, which shortens every start.
_START = rb"(?:(?<![\w-])|(?<=\\[nrt]))"
SHAPES = [
    (b"sk-", _START + rb"(sk-(?=[\w-]*\d)(?=[\w-]*[A-Za-z0-9]{16})[\w-]{20,})"),
    (b"k_live_", _START + rb"([sr]k_live_\w{16,})"),
    (b"k_test_", _START + rb"([sr]k_test_\w{16,})"),
    (b"gsk_", _START + rb"(gsk_\w{30,})"),
    (b"hf_", _START + rb"(hf_[A-Za-z0-9]{30,})"),
    (b"ghp_", _START + rb"(ghp_\w{30,})"),
    (b"ghs_", _START + rb"(ghs_\w{30,})"),
    (b"gho_", _START + rb"(gho_\w{30,})"),
    (b"github_pat_", _START + rb"(github_pat_\w{30,})"),
    (b"glpat-", _START + rb"(glpat-[\w-]{20,})"),
    (b"usp_", rb"(usp_[0-9a-f]{12}_[0-9a-f]{48})"),  # a team server's
    (b"xox", _START + rb"(xox[abprs]-[\w-]{16,})"),
    (b"AKIA", _START + rb"(AKIA[0-9A-Z]{16})(?![\w+/])"),
    (b"ASIA", _START + rb"(ASIA(?=[A-Z]*\d)[0-9A-Z]{16})(?![\w+/])"),
    (b"ya29.", _START + rb"(ya29\.[\w.-]{20,}[\w-])"),
    (b"AIza", _START + rb"(AIza[\w-]{35})(?![\w+/-])"),
    (b".eyJ", rb"\.eyJ[\w-]{8,}\.([\w-]{8,})"),  # a JWT's signature; programs read the rest
    (b"Bearer ", rb"Bearer (?!eyJ)((?=[\w.~+/=-]*\d)[\w.~+/=-]{16,})"),
    (b"hooks.slack.com", rb"hooks\.slack\.com/services/\w+/\w+/(\w{12,})"),
    (b"/bot", rb"/bot\d+:([\w-]{16,})"),
]
URL_CREDENTIAL = rb"://(?:[^\s/:@\"'\\]{0,100}:(?!\d+/)([^\s@\"'\\{}$]{1,200})|([\w.~-]{16,200}))@"
_LIBPQ = rb"\b(?:host|hostaddr|port|dbname|user|sslmode)="
# The password of a database's URL, and of libpq's `host=… password=…`, each with a literal that it holds.
CONNECTION_STRINGS = [
    (b"@", rb"(?:postgres|redis|valkey|mysql|mongodb)[\w+]{0,20}://[^\s/:@\"'\\]{0,100}:([^\s@\"'\\{}$]{1,200})@"),
    (b" password=", _LIBPQ + rb"[\w./:-]+ +password=(?:'([^'\\{}$]+)|([^\s\"'\\{}$%]+))"),
    (b"password=", rb"\bpassword=(?:'([^'\\{}$]+)'|([^\s\"'\\{}$%,]+)) +" + _LIBPQ),
]
PRIVATE_KEY = rb"PRIVATE KEY-----((?:[A-Za-z0-9+/=\s]|\\+[nr])+)"

# A name that holds one of these marks, what joins it to its value, and the value. The text may be JSON (also
# inside another string), a repr, code, YAML, XML, a query, a form or a command line.
FIELD_MARKS = (b"secret", b"pass", b"pwd", b"token", b"key", b"authorization", b"credential", b"jwt")
FIELD_NAME_START = re.compile(rb"[\w-]*\Z")
FIELD = re.compile(
    rb"""(?P<rest>[\w-]{0,30})"""
    rb"""(?P<joint>(?:\\*["']\]?)?(?::[ ]?(?:str|bytes|Final)[ ](?==))?"""
    rb"""[ \t]*(?:[:=,>][ \t]*\[?|\r\n\r\n|[ ])\s{0,12})"""
    rb"""(?:b?"(?P<double>(?:[^"\\\n]|\\.){1,1000})"|"""
    rb"""b?\\*["'](?P<quoted>[^"'\\\n]+)|(?P<bare>[^\s&"'\\;,<>(){}\[\]]+))"""
)
# An entry of a .env, YAML, TOML, INI or .netrc file, also as a line of a diff.
SETTING = (
    rb"""(?m)^(?:\xef\xbb\xbf)?[-+]?[ \t]*(?:-[ ]|export[ \t]+|machine[ ].*[ ](?=password[ ]))?([\w.-]{1,80})"""
    rb"""(?:[ \t]*[=:][ \t]*(?:[>|]-?\s+)?|(?<=password)[ ])"""
    rb"""(?:"([^"\r\n]+)"|'([^'\r\n]+)'|([^\s"'#\[{][^\s]*)(?=[ \t]*(?:\#|\r?$)))"""
)
PGPASS_ENTRY = rb"(?m)^(?:[^:\n]*:){4}(\S+)"
CONFIG_FILE = r"(?i)(^|/)(\.env[^/]*|[^/]*\.(env|ini|cfg|conf|toml|ya?ml|properties|sh)|credentials|[._]netrc)$"
KEY_FILE = r"(?i)(^|/)(secrets?/[^/]+|([^/]*[._-])?(api)?(key|token|secret|password)s?(\.txt)?)$"


@lru_cache(maxsize=4096)
def secrecy(name: str) -> Secrecy:
    words = [word.lower() for word in _WORDS.findall(name)]
    while len(words) > 1 and words[-1] in _QUALIFIERS:
        words.pop()
    if not words or words[-1] in _ABOUT_A_SECRET or name == "PWD":
        return Secrecy.NONE
    before, last = ["", *words][-2:]
    if last in _CERTAIN or before in {"key": _CERTAIN_KEYS, "token": _CERTAIN_TOKENS}.get(last, ()):
        return Secrecy.CERTAIN
    if _NOT_SECRET.intersection(words):
        return Secrecy.NONE
    if last in _LIKELY:
        return Secrecy.LIKELY
    return Secrecy.VAGUE if (_VAGUE | _LIKELY | _CERTAIN).intersection(words) else Secrecy.NONE


def is_credential(level: Secrecy, value: bytes) -> bool:
    """Whether a value under such a name is a credential that, found anywhere else, can only be the same one."""
    if level is Secrecy.NONE or len(value) < 8 or len(set(value)) < 5 or is_a_name(value):
        return False
    if re.match(rb"\w+://|[.~]/|[{\[]|[\w./-]+\.(json|pem|txt|csv|ya?ml)$", value):
        return False
    if re.search(rb"\s", value):
        return level is Secrecy.CERTAIN and looks_random(value)
    has_letter, has_digit = re.search(rb"[A-Za-z]", value), re.search(rb"\d", value)
    if level is Secrecy.VAGUE or value.startswith(b"/"):
        says_so = re.search(rb"(?i)secret|passw|^(sk|tok|key)[-_]", value) and len(value) >= 16 and b"/" not in value
        return looks_random(value) or bool(says_so)
    return len(value) >= 16 or bool(has_letter and (has_digit or re.search(rb"[!@#$%^&*]", value)))


def looks_random(value: bytes) -> bool:
    """Whether letters, digits and cases alternate as they do in no word, date or identifier."""
    if re.search(rb"[0-9a-fA-F]{24}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", value):
        return True
    for run in re.findall(rb"[A-Za-z0-9+/]{10,}", value):
        mixes, cases = len(re.findall(rb"(?=\d[A-Za-z]|[A-Za-z]\d)", run)), len(re.findall(rb"[a-z][A-Z]", run))
        if mixes >= 3 or (mixes and len(run) >= 20 and b"/" not in run) or (cases >= 4 and 5 * cases >= len(run)):
            return True
    return False


def looks_generated(value: bytes) -> bool:
    """Whether a value is taken for a key even under an innocent name."""
    kinds = (rb"[a-z]", rb"[A-Z]", rb"\d")
    is_mixed = re.fullmatch(rb"[\w+=.-]{24,}", value) and all(len(re.findall(kind, value)) >= 3 for kind in kinds)
    return bool(is_mixed) and looks_random(value)


def is_a_name(value: bytes) -> bool:
    """Whether a value only says where a credential goes, as `OPENAI_API_KEY`, `${TOKEN}` and `your-key-here` do."""
    return bool(re.fullmatch(rb"[A-Z]+(_[A-Z]+)+|[$<{].*[>}]|\$[A-Z_]+|(?i:(sk-)?your[-_][a-z_-]+)", value))
