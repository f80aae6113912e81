"""What one copy of the server counts, for Prometheus. It is public, so no label holds anything that a caller chose."""

from __future__ import annotations

from time import perf_counter

from fastapi import APIRouter, Request, Response
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.exposition import choose_encoder
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_BUCKETS = (0.005, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2.5, 10, 60)
_UPLOADS = {201: "stored", 200: "repeated"}
_REFUSALS = {413: "size", 429: "rate"}

router = APIRouter(include_in_schema=False)


class Meters:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        by_route = ("route", "status")
        self.requests = Counter("unspool_requests", "Requests answered.", by_route, registry=own)
        self.seconds = Histogram(
            "unspool_request_seconds", "Time to the answer's last byte.", by_route, registry=own, buckets=_BUCKETS
        )
        self.uploads = self._counter("uploads", "Run files taken.", "outcome", *_UPLOADS.values())
        self.upload_bytes = Counter("unspool_upload_bytes", "Bytes of the uploads that were stored.", registry=own)
        self.refusals = self._counter("refusals", "Requests over a limit.", "limit", *_REFUSALS.values())
        self.spans = self._counter("spans", "Spans sent over OTLP.", "outcome", "taken", "rejected")
        self.traces = self._counter(
            "traces", "Traces that fell quiet.", "outcome", "stored", "repeated", "no_agent", "unusable"
        )
        self.chore_failures = self._counter("chore_failures", "Failures of background work.", "chore")
        self.retention_ran = Gauge(
            "unspool_retention_last_run_timestamp_seconds", "When this copy last applied the rules.", registry=own
        )

    def _counter(self, name: str, meaning: str, label: str, *values: str) -> Counter:
        """A series that begins at zero shows its first rise."""
        counter = Counter(f"unspool_{name}", meaning, [label], registry=self.registry)
        for value in values:
            counter.labels(value)
        return counter


class Counting:
    """A request that is refused before it reaches a route has the route `none`."""

    def __init__(self, app: ASGIApp, meters: Meters) -> None:
        self._app, self._meters = app, meters

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status, size = perf_counter(), 0, 0

        async def weighed() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            return message

        async def watched(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
            await send(message)

        try:
            await self._app(scope, weighed, watched)
        finally:
            if status:
                self._count(getattr(scope.get("route"), "name", "none"), status, size, perf_counter() - began)

    def _count(self, route: str, status: int, size: int, seconds: float) -> None:
        meters = self._meters
        meters.requests.labels(route, status).inc()
        meters.seconds.labels(route, status).observe(seconds)
        if status in _REFUSALS:
            meters.refusals.labels(_REFUSALS[status]).inc()
        elif route == "put_file" and status in _UPLOADS:
            meters.uploads.labels(_UPLOADS[status]).inc()
            meters.upload_bytes.inc(size if status == 201 else 0)


@router.get("/metrics")
async def monitoring(request: Request) -> Response:
    encode, media_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(request.app.state.meters.registry), media_type=media_type)
