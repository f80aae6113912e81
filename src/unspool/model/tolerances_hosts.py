"""Addresses whose traffic is incidental: it is sent or fetched on the side, and decides nothing."""

from __future__ import annotations

import re
from urllib.parse import unquote, urlsplit

# Only where data is dropped off or a fixed asset fetched. The same hosts serve prompts, flags, queries and models.
DEFAULT_HOSTS = (
    "api.openai.com/v1/traces/ingest",
    "openaipublic.blob.core.windows.net/encodings",
    "openaipublic.blob.core.windows.net/gpt-2/encodings",
    *(
        f"{host}{prefix}/{path}"
        for host in ("api.smith.langchain.com", "*.api.smith.langchain.com")
        for prefix in ("", "/api/v1")
        for path in ("info", "runs/batch", "runs/multipart", "otel/v1/traces")
    ),
    "*.ingest.sentry.io",
    "*.ingest.us.sentry.io",
    "*.ingest.de.sentry.io",
    *(f"{host}/{path}" for host in ("*.i.posthog.com", "app.posthog.com") for path in ("batch", "capture", "i/v0/e")),
    *(f"logfire-*.pydantic.dev/v1/{path}" for path in ("info", "traces", "metrics", "logs")),
    *(
        f"{host}/api/public/{path}"
        for host in ("cloud.langfuse.com", "*.cloud.langfuse.com")
        for path in ("ingestion", "otel/v1/traces")
    ),
    "telemetry.crewai.com",
    "app.crewai.com/crewai_plus/api/v1/tracing",
    "raw.githubusercontent.com/BerriAI/litellm/main/litellm/anthropic_beta_headers_config.json",
    "info.pydantic.dev/versions.json",
    "huggingface.co/api/agent-harnesses",
)

_HOST = re.compile(r"(?:https?://)?([\w.*-]+|\[[0-9a-fA-F:]+\])(?::([0-9]{1,5}))?(/[^\s?#]*)?")
_USUAL_PORTS = {"http": 80, "https": 443}


class HostRule:
    """`host`, `host:port` or either with the start of a path. Raises ValueError if `text` is none of them."""

    def __init__(self, text: str) -> None:
        found = _HOST.fullmatch(text)
        if found is None:
            raise ValueError(f'{text!r} is not a host; write one such as "*.stats.example.com" or "localhost:4318/v1"')
        host, port, path = found[1].strip("[]").lower(), found[2], (found[3] or "").rstrip("/")
        if not (host.strip("*.") or port or path.strip("/*")):
            raise ValueError(f"{text!r} would make all traffic incidental; name a host, a port or a path")
        self.text = text
        self._host, self._port, self._path = host, port and int(port), path
        self._ending = host.rpartition("*")[2]

    def covers(self, host: str, port: int | None, path: str) -> bool:
        return (
            host.endswith(self._ending)  # which spares most requests the patterns
            and self._port in (None, port)
            and re.fullmatch(_wildcards(self._host, ".*"), host) is not None
            and re.match(_wildcards(self._path, "[^/]*") + "(?:/|$)", path) is not None
        )


def address_of(url: str) -> tuple[str, int | None, str] | None:
    """Host, port and path; None if the URL is malformed or its path may lead somewhere else than it seems to."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port or _USUAL_PORTS.get(parts.scheme)
    except ValueError:
        return None
    return (host, port, parts.path) if host and ".." not in unquote(parts.path).split("/") else None


def _wildcards(text: str, star: str) -> str:
    return star.join(map(re.escape, text.split("*")))
