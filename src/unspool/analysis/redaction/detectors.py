"""Personal data that has a shape. Names and postal addresses have none, and are not found."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from unspool.store.placeholders import has_placeholder
from unspool.store.secret_rules import SHAPES

KINDS = ("token", "email", "IBAN", "national id", "card", "host address", "phone")
PSEUDONYM_DOMAIN = "redacted.example"


class Found(NamedTuple):
    kind: str
    start: int
    end: int
    text: str


def find_personal_data(text: str, kinds: Collection[str] = KINDS) -> list[Found]:
    """In the order of the text, with no two overlapping. JSON's escapes may stand in it."""
    written = text
    text = _ESCAPES.sub(lambda escape: "\n" * len(escape[0]), plainly(text))
    found: list[Found] = []
    for mark, shape in _TOKENS if "token" in kinds else ():
        if mark in text:
            fresh = [Found("token", *each.span(1), each[1]) for each in shape.finditer(text)]
            found += [each for each in fresh if not has_placeholder(each.text.encode())]
            text = _blanked(text, fresh)
    has_digits = _NUMERIC.search(text)
    for kind, pattern, accept in _DETECTORS:
        if kind in kinds and ("@" in text if kind == "email" else has_digits):
            fresh = list(_matches(text, kind, pattern, accept))
            found += fresh
            text = _blanked(text, fresh)
    return [each._replace(text=written[each.start : each.end]) for each in sorted(found, key=lambda each: each.start)]


def plainly(text: str) -> str:
    """With ASCII for the spaces, dashes and wide forms of word processors, models and keyboards. Offsets hold."""
    return text if text.isascii() else _TYPESET.sub(lambda each: _PLAIN[each[0]], text)


def masked(text: str) -> str:
    """Enough to recognise it by."""
    if "@" in text:
        return f"{text[0]}…@{text.rpartition('@')[2]}"
    return f"…{text[-min(4, len(text) // 3) :]}"


def _matches(text: str, kind: str, pattern: re.Pattern[str], accept: Callable[[str], object]) -> Iterator[Found]:
    """A number written in groups may stand before or after other groups that are no part of it."""
    at = 0
    while match := pattern.search(text, at):
        candidate = match[0]
        while candidate and not (pattern.fullmatch(candidate) and accept(candidate)):
            candidate = _LAST_GROUP.sub("", candidate) if kind in _GROUPED else ""
        if candidate:
            yield Found(kind, match.start(), match.start() + len(candidate), candidate)
        at = match.start() + len(candidate or match[0].partition(" ")[0])


def _blanked(text: str, found: list[Found]) -> str:
    pieces, at = [], 0
    for each in found:
        pieces += [text[at : each.start], "\n" * len(each.text)]
        at = each.end
    return "".join(pieces) + text[at:]


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _is_email(text: str) -> bool:
    is_a_picture = re.search(r"@\dx\.(png|jpe?g|gif|svg|webp)$", text, re.IGNORECASE)
    return not (is_a_picture or text.startswith("git@") or text.lower().endswith(f"@{PSEUDONYM_DOMAIN}"))


def luhn_sum(digits: str) -> int:
    return sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))


def iban_remainder(compact: str) -> int:
    return int("".join(str(int(each, 36)) for each in compact[4:] + compact[:4])) % 97


def _is_card(text: str) -> bool:
    digits = _digits(text)
    return bool(_ISSUERS.fullmatch(digits)) and luhn_sum(digits) % 10 == 0


def _is_iban(text: str) -> bool:
    compact = re.sub("[ -]", "", text)
    # In lower case or with hyphens, many a random id has the shape, and one in 97 of those the check digits.
    is_plausible = (text.isupper() and "-" not in text) or f"{compact[:2].upper()}{len(compact)}" in _IBAN_LENGTHS
    return is_plausible and 15 <= len(compact) <= 34 and iban_remainder(compact) == 1


def _has_digits(least: int, most: int) -> Callable[[str], bool]:
    return lambda text: least <= len(_digits(text)) <= most


def _is_dni(text: str) -> bool:
    return "TRWAGMYFPDXBNJZSQVHLCKE"[int(_digits(text.translate(_FOREIGNERS)[:-1])) % 23] == text[-1]


def _is_cpf(text: str) -> bool:
    digits = [int(each) for each in _digits(text)]
    sums = {size: sum(digit * (size + 1 - at) for at, digit in enumerate(digits[:size])) for size in (9, 10)}
    return all(total * 10 % 11 % 10 == digits[size] for size, total in sums.items())


def _is_chinese_id(text: str) -> bool:
    values = [10 if each in "Xx" else int(each) for each in text]
    return sum(value << place for place, value in enumerate(reversed(values))) % 11 == 1


def _is_a_host(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    is_a_slice = address.version == 6 and len(re.findall(r"\w+", text)) < 3  # `values[1::2]`
    return not (address.is_loopback or address.is_unspecified or address.is_reserved or is_a_slice)


def _labelled(pattern: str) -> re.Pattern[str]:
    """For a shape so telling that it may be joined to a word, as in `card_4111…` or `Tel.415-…`."""
    joined = r"(?<![^\W_])(?<!\+)(?<!\d[._-])"
    return re.compile(rf"{joined}(?:{pattern})(?![^\W_]|[._-]\d(?!\d?/))", re.ASCII)


def _apart(pattern: str) -> re.Pattern[str]:
    """Not as a piece of a longer word, id or number."""
    return re.compile(rf"(?<![\w+])(?<!\w[.-])(?:{pattern})(?!\w|[.-]\d|-\w)", re.ASCII)


_ESCAPES = re.compile(r"\\+[nrt]|\\+u00(?:0[0-9a-f]|2[267]|3[ce]|a0)")
_PLAIN = dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " ") | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
_PLAIN |= {chr(ord(each) + 0xFEE0): each for each in "0123456789@+-"}
_TYPESET = re.compile(f"[{''.join(_PLAIN)}]")
_GROUPED = ("IBAN", "card", "phone")
_LAST_GROUP = re.compile(r" +[^ ]*$|^[^ ]*$")
_FOREIGNERS = str.maketrans("XYZ", "012")  # the first letter of a Spanish NIE
# Of the SEPA countries, and a few more.
_IBAN_LENGTHS = (
    "AD24 AE23 AT20 BE16 BG22 BR29 CH21 CY28 CZ24 DE22 DK18 EE20 ES24 FI18 FR27 GB22 GI23 GR27 HR21 HU28 IE22 IL23 "
    "IS26 IT27 LI21 LT20 LU20 LV21 MC27 MT31 NL18 NO15 PL28 PT25 RO24 RS22 SA24 SE24 SI19 SK24 SM27 TR26 UA29 VA22"
)
_TOKENS = [(mark.decode(), re.compile(shape.decode(), re.ASCII)) for mark, shape in SHAPES]
_NUMERIC = re.compile(r"[0-9][0-9.:]|:[0-9a-fA-F:]")  # every shape but an email's has this, and most words do not
UNSPACED = "\u0e00-\u0e7f\u2e80-\u9fff\uac00-\ud7af"  # scripts whose words run into whatever stands beside them
_LETTER = rf"[^\W{UNSPACED}]"
_EMAIL = (
    rf"(?<!{_LETTER})(?:[OoDd]')?{_LETTER}(?:{_LETTER}|[.+-]|(?<=\.[OoDd])'){{0,63}}+"
    rf"@(?:(?:{_LETTER}|-){{1,63}}+\.){{1,8}}[A-Za-z]{{2,24}}(?![A-Za-z])"
)
_IPV4 = r"\d{1,3}(?:\.\d{1,3}){3}"
_ISSUERS = re.compile(r"4\d{15}(\d{3})?|(5[0-8]|2[2-7]|35)\d{14}|3[47]\d{13}|3[068]\d{12}|6[02-57]\d{14,17}")
_DETECTORS: list[tuple[str, re.Pattern[str], Callable[[str], object]]] = [
    ("email", re.compile(_EMAIL), _is_email),
    ("IBAN", _labelled(r"[A-Z]{2}\d\d(?:[ -]?[A-Z0-9]{4}){2,7}(?:[ -]?[A-Z0-9]{1,3})?"), _is_iban),
    ("IBAN", _apart(r"(?i:[a-z]{2}\d\d(?: ?[a-z0-9]{4}){2,7}(?: ?[a-z0-9]{1,3})?)"), _is_iban),
    ("national id", _labelled(r"[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx]"), _is_chinese_id),
    ("card", _labelled(r"\d{14,19}|\d{4}(?:(?: {1,2}|-| - )\d{3,6}){2,4}|\d{4}(?:\.\d{4}){3}"), _is_card),
    ("national id", _labelled(r"(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}"), bool),  # United States
    ("national id", _apart(r"(?<!\d )(?!000|666|9|0)\d{3} (?!00)\d\d (?!0000)\d{4}(?! \d)"), bool),
    ("national id", _apart(r"[A-CEGHJ-PR-TW-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]"), bool),  # United Kingdom
    ("national id", _apart(r"(?:\d{8}|\d\d\.\d{3}\.\d{3}|[XYZ]-?\d{7})-?[A-Z]"), _is_dni),  # Spain
    ("national id", _labelled(r"\d{3}\.\d{3}\.\d{3}-\d\d"), _is_cpf),  # Brazil
    (
        "host address",
        re.compile(rf"(?<![^\W_])(?<!\w\.)(?<![A-Za-z]-){_IPV4}(?![^\W_]|\.\d|-(?!{_IPV4})\w)", re.ASCII),
        _is_a_host,
    ),
    (
        "host address",
        _apart(r"(?<![0-9a-fA-F:]:)(?:[0-9a-fA-F]{1,4}|(?=::)):(?:[0-9a-fA-F]{0,4}:){1,6}[0-9a-fA-F]{1,4}"),
        _is_a_host,
    ),
    ("phone", _labelled(r"\+[1-9]\d{0,2}(?:[ ./-]?\(?\d{1,4}\)?){2,6}"), _has_digits(9, 15)),
    ("phone", _apart(r"00[1-9]\d{0,2}(?: \d{1,8}){2,5}"), _has_digits(11, 17)),
    ("phone", _labelled(r"(?:1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[.-])\d{3}[ .-]\d{4}"), bool),
    ("phone", _apart(r"(?<!\d )(?:1 )?[2-9]\d\d [2-9]\d\d[ -]\d{4}"), bool),
    ("phone", _apart(r"(?:0[1-9]\d{0,3}|\(0[1-9]\d{0,3}\))(?:[ /]\d{2,8}){1,4}"), _has_digits(10, 12)),
    ("phone", _apart(r"0[1-9](?:\.\d\d){4}"), bool),  # France
]
