"""Opening a connection to a server: through `HTTPS_PROXY` where that applies, and trusting `SSL_CERT_FILE`."""

from __future__ import annotations

import os
import ssl
from base64 import b64encode
from contextlib import suppress
from functools import lru_cache
from http.client import HTTPConnection, HTTPSConnection
from ipaddress import ip_address
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import (  # type: ignore[attr-defined]
    HTTPHandler,
    HTTPSHandler,
    OpenerDirector,
    ProxyHandler,
    UnknownHandler,
    proxy_bypass_environment,
)

from unspool.model.errors import UnspoolError

_CONNECTING = 5.0  # seconds


def connection_to(server: SplitResult) -> HTTPConnection:
    """Plain HTTP never goes through a proxy, which would see the token."""
    if server.scheme != "https":
        return HTTPConnection(server.netloc, timeout=_CONNECTING)
    context = _context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    if (proxy := _proxy_for(server)) is None:
        return HTTPSConnection(server.netloc, timeout=_CONNECTING, context=context)
    connection = HTTPSConnection(proxy.hostname or "", proxy.port or 80, timeout=_CONNECTING, context=context)
    login = b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
    headers = {"Proxy-Authorization": f"Basic {login}"} if proxy.username else {}
    connection.set_tunnel(server.hostname or "", server.port or 443, headers)
    return connection


def plain_opener() -> OpenerDirector:
    """For other people's services. It raises for no status, and follows no redirect, which would take a key along."""
    opener = OpenerDirector()
    for handler in (ProxyHandler, HTTPHandler, HTTPSHandler, UnknownHandler):
        opener.add_handler(handler())
    return opener


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def explained(error: Exception, server: SplitResult) -> str:
    """What follows the server's address in a message."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"has a certificate that is not trusted here ({error.verify_message.rstrip('.')});"
            " check the address, or set SSL_CERT_FILE to the certificate of its authority"
        )
    cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    what = "the address and HTTPS_PROXY" if server.scheme == "https" and _proxy_for(server) else "the address"
    return f"does not answer ({cause}); check {what}, or try again"


@lru_cache(maxsize=1)
def _context(*_trusted: str | None) -> ssl.SSLContext:
    """Reading the system's certificates costs more than an upload does."""
    return ssl.create_default_context()


def _proxy_for(server: SplitResult) -> SplitResult | None:
    given, exempt = (os.environ.get(name) or os.environ.get(name.upper()) for name in ("https_proxy", "no_proxy"))
    if not given or proxy_bypass_environment(server.netloc, {"no": exempt or ""}):
        return None
    with suppress(ValueError):
        proxy = urlsplit(given if "://" in given else f"http://{given}")
        if proxy.scheme == "http" and proxy.hostname and proxy.port != 0:
            return proxy
    raise UnspoolError("HTTPS_PROXY is not like http://proxy:3128; mend it, or add the server to NO_PROXY")
