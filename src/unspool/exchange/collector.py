"""Sending a trace to a collector over OTLP/HTTP, as the `OTEL_EXPORTER_OTLP_*` variables say."""

from __future__ import annotations

import http.client
import os
import re
import time
import urllib.request
from urllib.parse import unquote, urlsplit

from unspool.exchange import otlp
from unspool.formats import loose, otlp_protobuf
from unspool.model.errors import UnspoolError
from unspool.model.run import Recording
from unspool.store.remote.connecting import plain_opener

_PATIENCE = 30.0
_WAITS = (0.5, 2.0)  # before each further try
_LONGEST_WAIT = 10
_BUSY = (429, 502, 503, 504)
_REPLY = 1 << 16
_HEADER = re.compile(r"[\w.!#$%&'*+^`|~-]+=[ -~]*", re.ASCII)


def send(run: Recording, endpoint: str | None = None) -> int:
    """How many spans were sent. Without an endpoint, the environment must name one."""
    url, protocol = address(endpoint), _setting("PROTOCOL") or "http/protobuf"
    if protocol == "grpc" and not endpoint:
        raise UnspoolError("the environment names a gRPC collector; give its OTLP/HTTP address, usually on port 4318")
    as_json = protocol == "http/json"
    headers = _headers() | {"Content-Type": "application/json" if as_json else "application/x-protobuf"}
    sent = 0
    for count, batch in otlp.batches_of(run):
        try:
            reply = _post(url, headers, otlp.to_json(batch) if as_json else otlp_protobuf.encode(batch))
        except _RefusedError as error:
            done = f" after taking {sent} spans" if sent else ""
            raise UnspoolError(f"the collector at {urlsplit(url).netloc}{done} {error}") from None
        refused, why = _rejected(reply) if as_json else otlp_protobuf.rejected(reply)
        if refused:
            cause = " ".join(why.split())[:300] or "it gave no reason"
            raise UnspoolError(f"the collector rejected {refused} of {sent + count} spans: {cause}; see its log")
        sent += count
    return sent


def address(endpoint: str | None) -> str:
    exact = None if endpoint else os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    if not (given := endpoint or exact or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")):
        raise UnspoolError("no collector is named; give its address, or set OTEL_EXPORTER_OTLP_ENDPOINT")
    try:
        parts = urlsplit(given.strip())
        is_usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise UnspoolError("the collector's address is not an HTTP URL; write it like http://localhost:4318")
    if "@" in parts.netloc:
        raise UnspoolError("the collector's address holds a password; give it in OTEL_EXPORTER_OTLP_HEADERS")
    path = parts.path.rstrip("/")
    return parts._replace(path=parts.path if exact or path.endswith("/traces") else f"{path}/v1/traces").geturl()


class _RefusedError(Exception):
    pass


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


def _headers() -> dict[str, str]:
    headers = {}
    for place, entry in enumerate(filter(str.strip, _setting("HEADERS").split(",")), 1):
        name, equals, value = (unquote(piece.strip()) for piece in entry.partition("="))
        if not _HEADER.fullmatch(name + equals + value):  # not quoted, since it may be a key
            raise UnspoolError(f"entry {place} of OTEL_EXPORTER_OTLP_HEADERS is not valid; write NAME=VALUE,NAME=VALUE")
        headers[name] = value
    return headers


def _post(url: str, headers: dict[str, str], body: bytes) -> bytes:
    opener, waits = plain_opener(), list(_WAITS)
    while True:
        try:
            with opener.open(urllib.request.Request(url, body, headers), timeout=_PATIENCE) as response:
                status, reply, asked = response.status, response.read(_REPLY), response.headers.get("Retry-After", "")
        except (OSError, http.client.HTTPException, ValueError) as error:
            cause = getattr(error, "reason", None) if isinstance(error, OSError) else None
            said = cause or type(error).__name__
            raise _RefusedError(f"did not answer ({said}); check that it runs and takes OTLP over HTTP") from None
        if 200 <= status < 300:
            return bytes(reply)
        if status not in _BUSY or not waits:
            advice = "check OTEL_EXPORTER_OTLP_HEADERS" if status in (401, 403) else "check its address and its log"
            raise _RefusedError(f"answered HTTP {status}; {advice}")
        wait = waits.pop(0)
        time.sleep(min(int(asked[:9]), _LONGEST_WAIT) if asked.isdecimal() else wait)


def _rejected(reply: bytes) -> tuple[int, str]:
    partial = loose.table(loose.table(loose.parse_json(reply)).get("partialSuccess"))
    count = str(partial.get("rejectedSpans"))
    return int(count[:18]) if count.isdecimal() else 0, loose.text(partial.get("errorMessage"))
