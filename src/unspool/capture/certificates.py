"""A replay shakes hands with nobody, so certifi's bundle is parsed only if the program asks what a context holds.

Each HTTP client loads it anew, which takes longer than all the steps of a short run.
"""

from __future__ import annotations

import sys
from typing import Any

from unspool.capture.patching import Function, when_imported, wraps


def install() -> None:
    when_imported("ssl", _patch)


def _patch(ssl: Any) -> None:
    load = ssl.SSLContext.load_verify_locations

    @wraps(ssl.SSLContext, "load_verify_locations")
    def put_off(real: Function, context: Any, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        bundle = getattr(sys.modules.get("certifi.core"), "_CACERT_PATH", None)
        if bundle and (cafile, capath, cadata) == (bundle, None, None):
            context._unspool_bundle = bundle
        else:
            real(context, cafile, capath, cadata)

    def catch_up(real: Function, context: Any, *args: Any, **kwargs: Any) -> Any:
        if bundle := vars(context).pop("_unspool_bundle", None):
            load(context, bundle)
        return real(context, *args, **kwargs)

    for name in ("cert_store_stats", "get_ca_certs", "wrap_bio", "wrap_socket"):
        wraps(ssl.SSLContext, name)(catch_up)
