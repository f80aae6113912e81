"""The object store. No object is ever overwritten: what changes gets a key with the next number."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, S3Store

from unspool.model.errors import UnspoolError
from unspool.store.archive import UnavailableError
from unspool.store.files import private, sync

VARIABLE, ROLE_VARIABLE = "UNSPOOL_OBJECTS", "UNSPOOL_INSTANCE_ROLE"

_LARGE = 1 << 20  # bytes from which a transfer may take minutes
_PAUSES = {"init_backoff": timedelta(milliseconds=50), "max_backoff": timedelta(milliseconds=300), "base": 2}
_RETRIES: Any = {"max_retries": 2, "retry_timeout": timedelta(seconds=3), "backoff": _PAUSES}
_CAUSE = re.compile(r"<Code>(\w+)</Code>|status code: (\d+[\w ]*)|(Connection ?[Rr]efused|TimedOut|dns error)")


class Bucket:
    def __init__(self) -> None:
        parts = urlsplit(os.environ.get(VARIABLE, "").strip())
        self.location = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
        self._folder: Path | None = None
        self._quick: LocalStore | S3Store
        if parts.scheme == "s3" and re.fullmatch(r"[\w.-]+", parts.netloc):
            _check_access()
            with self._reaching():
                self._quick, self._patient = (_s3(parts.netloc, parts.path, seconds) for seconds in (10, 600))
        elif parts.scheme == "file" and not parts.netloc and parts.path.startswith("/"):
            self._folder = Path(unquote(parts.path))
            with self._reaching():
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                self._quick = LocalStore(self._folder, automatic_cleanup=True)
        else:
            raise UnspoolError(
                f"a store on PostgreSQL keeps its files in a bucket; set {VARIABLE} to s3://BUCKET/PREFIX,"
                " or to file:///FOLDER"
            )

    def create(self, key: str, content: bytes) -> bool:
        """Durably. False if the key is taken, perhaps by an earlier try of this very call."""
        with self._reaching():
            try:
                self._for(len(content)).put(key, content, mode="create")
            except AlreadyExistsError:
                return False
            for each in (Path(key), *Path(key).parents) if self._folder else ():
                sync(Path(self._folder or "", each))
        return True

    def read(self, key: str) -> bytes | None:
        with self._reaching():
            try:
                return bytes(self._quick.get(key).bytes())
            except FileNotFoundError:
                return None

    def fetch(self, key: str, size: int, target: Path) -> bool:
        with open(target, "wb", opener=private) as file, self._reaching():
            try:
                file.writelines(self._for(size).get(key).stream(_LARGE))
            except FileNotFoundError:
                return False
        return True

    def sizes(self, prefix: str) -> Iterator[tuple[str, int]]:
        """The keys in a folder and below it, in no sure order."""
        with self._reaching():
            for page in self._quick.list(prefix, chunk_size=1000):
                yield from ((each["path"], each["size"]) for each in page)

    def delete(self, keys: Sequence[str]) -> None:
        """One that is gone already is no error."""
        for some in [[key] for key in keys] if self._folder else filter(None, [keys]):
            with self._reaching():
                try:
                    self._quick.delete(some)
                except FileNotFoundError:
                    if not self._folder:
                        raise

    def _for(self, size: int) -> LocalStore | S3Store:
        return self._quick if self._folder or size < _LARGE else self._patient

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:  # its whole text can quote a signed request
            said = [each[each.lastindex or 0] for each in _CAUSE.finditer(str(error))]
            cause = ", ".join(dict.fromkeys(said)) or getattr(error, "strerror", None) or type(error).__name__
            raise UnavailableError(
                f"cannot use the bucket {self.location} ({cause}); check it and the AWS_ variables, or try again"
            ) from None


def _s3(name: str, prefix: str, seconds: int) -> S3Store:
    options: Any = {"connect_timeout": "2s", "timeout": f"{seconds}s", "allow_http": _allows_http()}
    return S3Store(name, prefix=prefix.strip("/") or None, client_options=options, retry_config=_RETRIES)


def _allows_http() -> bool:
    return os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("true", "1")


def _check_access() -> None:
    """With no credentials, obstore would ask the cloud's metadata address for some."""
    given = os.environ.get
    has_a_key = given("AWS_ACCESS_KEY_ID") and given("AWS_SECRET_ACCESS_KEY")
    has_an_identity = given("AWS_WEB_IDENTITY_TOKEN_FILE") and given("AWS_ROLE_ARN")
    if not (has_a_key or has_an_identity or given(ROLE_VARIABLE) == "1"):
        raise UnspoolError(
            "there are no credentials for the bucket; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY,"
            f" or {ROLE_VARIABLE}=1 to ask the cloud for the role of this machine or container"
        )
    endpoint = given("AWS_ENDPOINT_URL_S3") or given("AWS_ENDPOINT_URL") or given("AWS_ENDPOINT") or ""
    if endpoint.startswith("http://") and not _allows_http():
        raise UnspoolError(
            "the bucket's endpoint would carry the runs in the clear;"
            " use https://, or set AWS_ALLOW_HTTP=true on a network that you trust"
        )
