"""The protocol's messages, in its two encodings."""

from __future__ import annotations

import gzip
import io
import json
import zlib
from importlib import import_module
from itertools import islice
from typing import Any

from unspool.exchange.decoding.limits import MAX_DEPTH
from unspool.formats.loose import Document, either_case, is_deeper
from unspool.formats.traces.reader import SURPRISES
from unspool.formats.traces.spans import otlp
from unspool.formats.traces.spans.span import BadSpanError, Span
from unspool.server.problems import RefusedError

JSON, PROTOBUF = "application/json", "application/x-protobuf"
MAX_REQUEST = 32 << 20  # as it is sent, and again when inflated
MAX_SPANS = 20_000

_SEND_LESS = "lower the exporter's batch size"
_STATUS_MESSAGE = b"\x12"  # the tag of google.rpc.Status.message, which is not worth that package


def inflated(body: bytes, coding: str) -> bytes:
    if coding in ("", "identity"):
        return body
    if coding != "gzip":
        raise RefusedError(415, "bad_request", "the body's compression is not known here; use gzip or none")
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_REQUEST + 1)
    except (OSError, EOFError, zlib.error):
        raise _bad("it is not whole gzip") from None
    if len(body) > MAX_REQUEST:
        raise RefusedError(413, "too_large", f"the body inflates to over {MAX_REQUEST >> 20} MiB; {_SEND_LESS}")
    return body


def spans_in(body: bytes, media_type: str) -> tuple[list[Span], list[str]]:
    """The sound spans, and what is wrong with each of the others."""
    document = _from_json(body) if media_type == JSON else _from_protobuf(body)
    if isinstance(resources := either_case(document, "resourceSpans"), list):
        _check_count(len(resources))
    entries = list(islice(otlp.entries({"resourceSpans": resources}), MAX_SPANS + 1))
    _check_count(len(entries))
    spans, faults = list[Span](), list[str]()
    for entry in entries:
        if entry.read is None or not isinstance(entry.value, dict):
            raise _bad(f"it has no spans at {entry.place}")
        try:
            spans += filter(None, [entry.read(entry.value)])
        except SURPRISES as error:
            faults.append(f"{entry.place}: {error if isinstance(error, BadSpanError) else 'it is malformed'}")
    return spans, faults


def response(faults: list[str], media_type: str) -> bytes:
    partly = {"rejectedSpans": str(len(faults)), "errorMessage": f"{faults[0]}; check the exporter"} if faults else None
    document = {"partialSuccess": partly} if partly else {}
    if media_type == JSON:
        return json.dumps(document).encode()
    return bytes(_json_format().ParseDict(document, _messages().ExportTraceServiceResponse()).SerializeToString())


def status(message: str, media_type: str) -> bytes:
    if media_type == JSON:
        return json.dumps({"message": message}).encode()
    text = message[:2000].encode(errors="replace")
    length = [len(text)] if len(text) < 0x80 else [len(text) & 0x7F | 0x80, len(text) >> 7]
    return _STATUS_MESSAGE + bytes(length) + text


def _from_json(body: bytes) -> Document:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        raise _bad("it is not JSON") from None
    if not isinstance(document, dict) or (otlp.detect(document) and either_case(document, "resourceSpans") is None):
        raise _bad("it has no resourceSpans")
    if is_deeper(document, MAX_DEPTH):
        raise _bad(f"it is nested deeper than {MAX_DEPTH} levels")
    return document


def _from_protobuf(body: bytes) -> Document:
    try:
        message = _messages().ExportTraceServiceRequest.FromString(body)
    except (import_module("google.protobuf.message").DecodeError, UnicodeDecodeError):
        raise _bad("its protobuf is damaged") from None
    _check_count(len(message.resource_spans))
    _check_count(sum(len(scope.spans) or 1 for each in message.resource_spans for scope in each.scope_spans))
    return dict(_json_format().MessageToDict(message))


def _check_count(spans: int) -> None:
    if spans > MAX_SPANS:
        raise RefusedError(413, "too_large", f"the request has over {MAX_SPANS:,} spans; {_SEND_LESS}")


def _bad(cause: str) -> RefusedError:
    return RefusedError(400, "bad_request", f"the body is no OTLP export of traces: {cause}; check the exporter")


def _messages() -> Any:
    return import_module("opentelemetry.proto.collector.trace.v1.trace_service_pb2")


def _json_format() -> Any:
    return import_module("google.protobuf.json_format")
