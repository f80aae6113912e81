"""The openai and anthropic SDKs draw an idempotency key for each request, even with no header to send it in."""

from __future__ import annotations

from typing import Any

from unspool.capture.patching import Function, wraps
from unspool.engine.scope import muted


def patch(module: Any) -> None:
    def draw(real: Function, client: Any) -> Any:
        if getattr(client, "_idempotency_header", True):
            return real(client)
        with muted():  # an id does not compress, and these would be a twentieth of a long run
            return real(client)

    if hasattr(getattr(module, "BaseClient", None), "_idempotency_key"):
        wraps(module.BaseClient, "_idempotency_key")(draw)
