"""A run's id: the millisecond at which it began and some bits of chance, in letters that sort as the time does."""

from __future__ import annotations

import re

_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"  # Crockford's base 32
_LENGTH, _CHANCE_BITS = 14, 28
_LAST_MILLISECOND = (1 << 5 * _LENGTH - _CHANCE_BITS) - 1  # in the year 2109
RUN_ID = re.compile(f"[{_DIGITS}]{{{_LENGTH}}}")


def id_from(millisecond: int, chance: bytes) -> str:
    """`chance` has at least four bytes. A time beyond what an id can say counts as the nearest that it can."""
    number = min(max(millisecond, 0), _LAST_MILLISECOND) << _CHANCE_BITS
    number |= int.from_bytes(chance[:4]) >> 32 - _CHANCE_BITS
    return "".join(_DIGITS[number >> 5 * place & 31] for place in reversed(range(_LENGTH)))


def millisecond_of(run_id: str) -> int:
    return sum(_DIGITS.index(digit) << 5 * place for place, digit in enumerate(reversed(run_id))) >> _CHANCE_BITS
