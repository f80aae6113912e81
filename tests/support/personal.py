"""Personal data to plant, and a search of everything that can be decoded from an export. It uses none of Unspool."""

import base64
import html
import json
import re
import zlib
from contextlib import suppress
from urllib.parse import unquote_plus

SECRET = b"a secret for pseudonyms in tests"


def email(channel):
    """Another for each channel, so that none is replaced only for having been learned in another."""
    return f"{channel}.person@planted.test"


def found_in(data, values):
    readable = "\n".join(_decodings(data, 5, set())).casefold()
    return [value for value in values if value.casefold() in readable]


def _decodings(data, depth, seen):
    if data in seen or not data:
        return
    seen.add(data)
    text = data.decode(errors="replace")
    yield from (text, data.decode("latin-1"), text.replace("\0", ""))
    for inner in _inside(data, text) if depth else ():
        yield from _decodings(inner if isinstance(inner, bytes) else inner.encode(errors="replace"), depth - 1, seen)


def _inside(data, text):
    if data.startswith(b"\x89SPOOL"):
        yield from _of_a_run_file(data)
        return
    if text.startswith("<!"):
        yield from map(base64.b64decode, re.findall(r'id="unspool-answers">([^<]+)', text))
        return
    for start in {0, *(found.start() for found in re.finditer(b"\x1f\x8b\x08", data))}:
        with suppress(zlib.error):
            yield zlib.decompressobj(47).decompress(data[start:])
    if pieces := re.findall(r'"(?:content|text|delta|arguments|partial_json|token)": ?"((?:[^"\\]|\\.)*)"', text):
        yield "".join(pieces)
    unescaped = re.sub(r"\\u([0-9a-f]{4})|\\(.)", lambda m: chr(int(m[1], 16)) if m[1] else m[2], text)
    yield unescaped if unescaped != text else html.unescape(unquote_plus(text))
    for word in set(re.findall(r"[\w+/-]{16,}", text, re.ASCII)):
        with suppress(ValueError):
            yield bytes.fromhex(word)
        with suppress(ValueError):
            yield base64.urlsafe_b64decode(word + "==")


def _of_a_run_file(data):
    """Its events, its index, and its bodies, with those of one channel joined."""
    streams, plain, at = {}, {1: b"", 2: b"", 3: b""}, 10
    while at < len(data):
        size, flags = int.from_bytes(data[at : at + 4]), data[at + 4]
        assert flags & ~0x1F == 0, "it is encrypted"
        if (kind := flags & 0x0F) in plain:
            streams[kind] = zlib.decompressobj(-15) if flags & 0x10 or kind == 3 else streams[kind]
            plain[kind] += streams[kind].decompress(data[at + 5 : at + 5 + size] + b"\0\0\xff\xff")
        at += size + 9
    yield from plain.values()
    channels = {}
    for number, event in enumerate(map(json.loads, plain[1].splitlines())):
        if "body" in event:
            _, depth, *extents = event["body"]
            for _ in range(depth + 1):
                body = b"".join(plain[2][at : at + size] for at, size in zip(extents[::2], extents[1::2], strict=True))
                extents = [int.from_bytes(body[at : at + 8]) for at in range(0, len(body), 8)]
            name = (
                event.get("target") or (event["step"], event["channel"])
                if event["type"] in ("data", "output")
                else number
            )
            channels[name] = channels.get(name, b"") + body
    yield from channels.values()
