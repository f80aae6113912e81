"""A replay shakes hands with nobody, so a bundle of root certificates is parsed only if a context is put to use.

Each HTTP client loads one anew, which takes longer than all the steps of a short run.
"""

from __future__ import annotations

import os
from typing import Any

from unspool.capture.patching import Function, when_imported, wraps
from unspool.engine.scope import muted

_BUNDLE_SIZE = 100_000  # bytes. A smaller file is somebody's own, and may be wrong.


def install() -> None:
    when_imported("ssl", _patch)


def _patch(ssl: Any) -> None:
    def put_off(real: Function, context: Any, *args: Any) -> None:
        vars(context).setdefault("_unspool_loads", []).append((real, args))

    @wraps(ssl.SSLContext, "load_verify_locations")
    def load(real: Function, context: Any, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        if cadata is None and (bundle := _as_a_bundle(cafile)):
            put_off(real, context, bundle, capath)
        else:
            real(context, cafile, capath, cadata)

    def catch_up(real: Function, context: Any, *args: Any, **kwargs: Any) -> Any:
        for load, given in vars(context).pop("_unspool_loads", ()):
            load(context, *given)
        return real(context, *args, **kwargs)

    wraps(ssl.SSLContext, "set_default_verify_paths")(put_off)
    for name in ("cert_store_stats", "get_ca_certs", "wrap_bio", "wrap_socket"):
        wraps(ssl.SSLContext, name)(catch_up)


def _as_a_bundle(path: Any) -> Any:
    with muted():
        if isinstance(path, str | os.PathLike) and os.path.isfile(path) and os.path.getsize(path) > _BUNDLE_SIZE:
            return os.path.abspath(path)
    return None
