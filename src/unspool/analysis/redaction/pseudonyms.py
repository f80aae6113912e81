"""What stands in for a value: something of the same kind, which depends only on the value and a secret.

Numbers and dates are permuted, so that two never collide and none stays as it was. The rest is drawn from an HMAC.
"""

from __future__ import annotations

import hmac
import re
from base64 import b64encode, urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from datetime import date, timedelta
from hashlib import shake_256
from ipaddress import IPv4Address, IPv6Address, ip_address
from math import isqrt

from unspool.analysis.redaction.detectors import PSEUDONYM_DOMAIN, iban_remainder, luhn_sum, plainly

_CONSONANTS, _VOWELS = "bdfghjklmnprstvz", "aeiou"
_MOST_WORDS = 6  # word by word, a longer text could be read like a simple cipher
_MOST_DIGITS = 30
_ROUNDS = 8
_YEARS = 25  # a date stays within such a period, so that a date of birth remains plausible
_PARTS = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d)(?P<time>[T ]\d\d:[\d:.+Z-]+)?"
    r"|(?P<hex>(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=\d{0,64}[a-f])[0-9a-f]{16,}))"
    r"|(?P<digits>[0-9]+)|(?P<word>[^\W0-9_]+)|(?P<other>[^ .,_/()+@:#-])"
)
_DECIMAL = re.compile(r"(-?)([0-9]+)\.([0-9]*)([0-9])")
_VENDOR = re.compile(r"(?:[a-z]{2,6}[-_])?")


class Pseudonyms:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret

    def of(self, kind: str, value: str) -> str:
        """ASCII, and with nothing that JSON would escape. Case and a number's layout follow the value's."""
        value = plainly(value)
        match kind:
            case "email":
                made = f"{self._word(value)}.{self._word('@' + value)[:5]}@{PSEUDONYM_DOMAIN}"
                return made.upper() if value.isupper() else made
            case "card":
                return _laid_out(self._card(_digits_of(value)), value)
            case "phone" if len(digits := _digits_of(value)) >= 7:
                # The last nine digits are the same with and without a country's code.
                return _laid_out(digits[:-9] + self._digits(digits[-9:]), value)
            case "IBAN":
                return self._iban(value)
            case "national id" if len(digits := _digits_of(value)) >= 4:
                return re.sub(r"[^\W\d]", "X", _laid_out(self._digits(digits), value))
            case "host address":
                return self._host(value)
            case "token":
                prefix = _VENDOR.match(value)
                start = f"{prefix[0] if prefix else ''}redacted"
                return start + self.noise(value, len(value) + 8).hex()[: max(len(value) - len(start), 12)]
            case "random bytes":
                return self._drawn(value)
        return self._like(value)

    def noise(self, value: str, size: int) -> bytes:
        return shake_256(hmac.digest(self._secret, value.encode(errors="surrogatepass"), "sha256")).digest(size)

    def _number(self, value: str, below: int) -> int:
        return int.from_bytes(self.noise(value, below.bit_length() // 8 + 9)) % below

    def _like(self, value: str) -> str:
        """Part by part, so that a first name has the same pseudonym alone as in a full name."""
        if decimal := _DECIMAL.fullmatch(value):  # a zero at the end would be lost in a float
            return f"{decimal[1]}{self._digits(decimal[2])}.{decimal[3] and self._digits(decimal[3])}{decimal[4]}"
        if len(value.split(maxsplit=_MOST_WORDS)) > _MOST_WORDS or len(value) > 200:
            return f"Redacted text {self._word(value)}"
        return _PARTS.sub(self._part, value)

    def _part(self, part: re.Match[str]) -> str:
        text = part[0]
        if part["date"]:
            with suppress(ValueError):
                return self._date(date.fromisoformat(part["date"])).isoformat() + (part["time"] or "")
            return _laid_out(self._digits(_digits_of(text)), text)
        if part["hex"]:
            digits = iter(self.noise(text.lower(), len(text)).hex())
            made = "".join(each if each == "-" else next(digits) for each in text)
            return made.upper() if text.isupper() else made
        if part["digits"]:
            return self._digits(text)
        if part["word"]:
            word = self._word(text)
            return word.upper() if text.isupper() else word if text.islower() else word.title()
        return " " if text.isspace() else "-"

    def _word(self, value: str) -> str:
        number, letters = self._number(value.casefold(), 1 << 64), []
        for choices in (*(_CONSONANTS, _VOWELS) * 5, _CONSONANTS):
            number, chosen = divmod(number, len(choices))
            letters.append(choices[chosen])
        return "".join(letters)

    def _digits(self, digits: str) -> str:
        """As many, and with a zero in front only where there was one, so that a number stays a number."""
        if len(digits) > _MOST_DIGITS:
            return "1" + "".join(str(byte % 10) for byte in self.noise(digits, len(digits) - 1))
        smallest = 10 ** (len(digits) - 1) if len(digits) > 1 else 0
        low, high = (0, smallest) if int(digits) < smallest else (smallest, 10 ** len(digits))
        return str(low + self._next(int(digits) - low, high - low)).zfill(len(digits))

    def _date(self, day: date) -> date:
        year = day.year - day.year % _YEARS
        first, last = date(max(year, 1), 1, 1), date(year + _YEARS - 1, 12, 31)
        return first + timedelta(self._next((day - first).days, (last - first).days + 1))

    def _next(self, number: int, size: int) -> int:
        """The number after this one, in a secret order of all those below `size`."""
        return self._shuffled((self._shuffled(number, size, 1) + 1) % size, size, -1)

    def _shuffled(self, number: int, size: int, way: int) -> int:
        """A Feistel network over a square, repeated until it lands below `size`. A `way` of -1 undoes it."""
        side = isqrt(size - 1) + 1
        while True:
            halves = list(divmod(number, side))
            for turn in range(_ROUNDS)[::way]:
                offset = self._number(f"{size} {turn} {halves[1 - turn % 2]}", side)
                halves[turn % 2] = (halves[turn % 2] + way * offset) % side
            if (number := halves[0] * side + halves[1]) < size:
                return number

    def _card(self, digits: str) -> str:
        """No payment card begins with 80."""
        start = "80" + str(self._number(digits, 10 ** (len(digits) - 3))).zfill(len(digits) - 3)
        return start + str(-luhn_sum(start + "0") % 10)

    def _iban(self, value: str) -> str:
        compact = re.sub("[ -]", "", value).upper()
        noise = self.noise(compact, len(compact) - 4)
        account = "".join(
            str(byte % 10) if old.isdigit() else chr(65 + byte % 26)
            for old, byte in zip(compact[4:], noise, strict=True)
        )
        made = iter(f"{compact[:2]}{98 - iban_remainder(f'{compact[:2]}00{account}'):02}{account}")
        laid_out = "".join(each if each in " -" else next(made) for each in value)
        return laid_out.lower() if value.islower() else laid_out

    def _drawn(self, value: str) -> str:
        """The same bytes get the same pseudonym as hex and as base64."""
        if re.fullmatch(r"(?i)([0-9a-f]{2})+", value):
            return self.noise(value.lower(), len(value) // 2).hex()
        data = urlsafe_b64decode(value + "==")
        encode = b64encode if re.search("[+/=]", value) else urlsafe_b64encode
        return encode(self.noise(data.hex(), len(data))).decode()[: len(value)]

    def _host(self, value: str) -> str:
        """In 240.0.0.0/4 or 100::/64, which lead nowhere."""
        address = ip_address(value)
        if address.version == 4:
            return str(IPv4Address(0xF0 << 24 | self._number(str(address), 0x0F << 24)))
        return str(IPv6Address(0x100 << 112 | self._number(str(address), 1 << 64)))


def _digits_of(value: str) -> str:
    return re.sub(r"[^0-9]", "", value)


def _laid_out(digits: str, like: str) -> str:
    rest = iter(digits)
    return re.sub(r"[0-9]|[^\w ()+./-]", lambda each: next(rest) if each[0].isdigit() else "-", like)
