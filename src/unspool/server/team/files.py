"""Run files in and out, for recorders and for commands whose store is this server."""

from __future__ import annotations

import tempfile
from base64 import b64decode
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

from fastapi import APIRouter, Body, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from unspool.analysis.views import RunInfo
from unspool.archives.admission import unnamed
from unspool.archives.backend import Viewer
from unspool.model.errors import UnspoolError
from unspool.server.answers import Json
from unspool.server.problems import RefusedError
from unspool.server.reading.shelf import Runs
from unspool.server.team.callers import Who
from unspool.server.team.vetting import check_notes, check_result
from unspool.server.team.views import Whole
from unspool.store import mirror
from unspool.store.archive import Archive, Query
from unspool.store.holds import ORIGINAL_TAGS
from unspool.store.notes import stored_notes
from unspool.store.reader import RunFile
from unspool.store.remote import parcel

_PEOPLES_NOTES = ("tags", "incident")
_PRUNES_NOTES = ("redacted", ORIGINAL_TAGS)  # holds and erasure go by these, so they come with a run or not at all

router = APIRouter(tags=["files"])


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Search(Strict):
    """The filters of `GET /runs`, unambiguously. For the next page, give the last id as `before`."""

    limit: int = Field(100, ge=0, le=1000)
    before: str | None = None
    status: str | None = None
    tags: dict[str, str | None] = Field(default_factory=dict, max_length=50)
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    model: str | None = None
    tool: str | None = None
    text: str | None = Field(None, max_length=2000)
    used: list[str] = Field(default_factory=list, max_length=50)
    anomalous: bool = False
    words: str | None = Field(None, max_length=2000)
    name: str | None = None
    prefix: str | None = None
    parent: str | None = None
    noted: Literal["incident"] | None = None


class Notes(Strict):
    notes: list[dict[str, Any]] = Field(max_length=100)


class Keys(Strict):
    keys: str = Field(description="The payload of the run's new frame of keys, in base 64.")


@dataclass(frozen=True)
class Stored:
    id: str


@dataclass(frozen=True)
class Version:
    version: str


@router.post("/search", response_model=list[RunInfo])
def search_runs(shelf: Runs, search: Search) -> Json:
    """The newest runs that meet every condition."""
    return Json(shelf.runs(Query(**search.model_dump())))


@router.get("/files/{run}/version", response_model=Version)
def get_version(shelf: Runs, run: str, unread: bool = False) -> Json:
    """It changes with the run's file or notes. Unless `unread`, it counts as an access: the caller may have a copy."""
    assert shelf.store.archive
    if (version := shelf.store.archive.version(run)) is None:
        raise shelf.store.archive.not_found(run)
    if not unread:
        shelf.log("reveal", [run])
    return Json(Version(version))


@router.get("/files/{run}", response_class=Response)
def get_file(shelf: Runs, run: str) -> Response:
    """The run's notes as JSON, in as many bytes as `Unspool-Notes-Length` says, and then its file."""
    place = shelf.find(run)
    notes, file = parcel.pack_notes(stored_notes(shelf.store, place.path.stem)), open(place.path, "rb")
    size = file.seek(0, 2)
    headers = {parcel.NOTES_LENGTH: str(len(notes)), "Content-Length": str(len(notes) + size)}
    return StreamingResponse(_pieces(notes, file, size), media_type="application/octet-stream", headers=headers)


@router.put("/files/{run}", response_model=Stored, status_code=201)
async def put_file(request: Request, caller: Who, run: str) -> Json:
    """Store a run, sent as `GET` gives it, or with no header as just its file. 200 if it was there already."""
    length, notes = parcel.notes_length(request.headers.get(parcel.NOTES_LENGTH)), b""
    # An id is taken whatever the scope of the run that has it.
    archive = request.app.state.views.backend.archive(caller.project, Viewer(name=caller.viewer.name))
    with tempfile.NamedTemporaryFile(dir=request.app.state.views.folder) as draft:
        try:
            async for piece in request.stream():
                taken = length - len(notes)
                notes += piece[:taken]
                draft.write(piece[taken:])
        except ClientDisconnect:
            raise UnspoolError("the upload broke off; send it again") from None
        draft.flush()
        is_new = await run_in_threadpool(_store, archive, run, Path(draft.name), parcel.unpack_notes(notes))
    return Json(Stored(run), 201 if is_new else 200)


@router.post("/files/{run}/notes", response_model=Stored)
def add_notes(shelf: Runs, archive: Whole, run: str, given: Notes) -> Json:
    """Tags and changes to an incident, as the folder store keeps them."""
    if any(note["type"] not in _PEOPLES_NOTES for note in parcel.checked_notes(given.notes)):
        raise RefusedError(403, "forbidden", "only tags and incidents can be added to a stored run; leave the rest out")
    is_encrypted = False
    if any("encrypted" in note for note in given.notes):
        with RunFile(mirror.fetch(shelf.whole, archive, run), logged=False) as file:
            is_encrypted = file.envelope is not None
    check_notes(given.notes, is_encrypted=is_encrypted)
    archive.add_notes(run, given.notes)
    return Json(Stored(run))


@router.post("/files/{run}/keys", response_model=Stored)
def replace_keys(archive: Whole, run: str, given: Keys) -> Json:
    """As `unspool keys rotate` does."""
    try:
        keys = b64decode(given.keys, validate=True)
    except ValueError:
        raise UnspoolError("`keys` is not base 64; use `unspool keys rotate`") from None
    archive.rewrap(run, keys)
    return Json(Stored(run))


@router.post("/results/{kind}", status_code=201)
def keep_result(archive: Whole, kind: Literal["metrics", "canary"], result: Annotated[dict[str, Any], Body()]) -> Json:
    """What the command printed with `--json`."""
    check_result(kind, result)
    archive.keep_result(kind, result)
    return Json({}, 201)


def _store(archive: Archive, run_id: str, path: Path, notes: list[dict[str, Any]]) -> bool:
    with unnamed(path), RunFile(path, logged=False) as file, file.reading():
        own_id = file.label.id if file.envelope else file.header()["id"]
        is_encrypted = file.envelope is not None
    if own_id != run_id:
        raise UnspoolError("the file is of another run than the address says; send it to its own id")
    check_notes(notes, is_encrypted=is_encrypted)
    if any(note["type"] in _PRUNES_NOTES for note in notes) and archive.version(run_id):
        notes = [note for note in notes if note["type"] not in _PRUNES_NOTES]
    return archive.upload(path, notes)


def _pieces(notes: bytes, file: BinaryIO, size: int) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield notes
        while piece := file.read(min(1 << 20, size - file.tell())):
            yield piece
