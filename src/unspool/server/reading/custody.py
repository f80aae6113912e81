"""A run as evidence: its holds, and its audit packet."""

from __future__ import annotations

from dataclasses import replace

from fastapi import APIRouter, Response

from unspool.exchange.audit.api import packet_of
from unspool.experiments.retention import holding
from unspool.server.answers import Json
from unspool.server.reading.shelf import Runs, Shelf
from unspool.store.holds import Hold

router = APIRouter(tags=["reading"])


@router.get("/runs/{run}/holds", response_model=list[Hold])
def list_run_holds(shelf: Runs, run: str) -> Json:
    """Those in force. It needs no key. Their reasons are only for those who may place holds."""
    found = holding.holds_on(shelf.whole, run_id) if (run_id := shelf.id_of(run)) else []
    return Json([as_shown(hold, shelf) for hold in found])


@router.get("/holds", response_model=list[Hold])
def list_holds(shelf: Runs, released: bool = False) -> Json:
    """Those in force, oldest first; with `released`, all that there were."""
    return Json([as_shown(hold, shelf) for hold in holding.holds(released=released, store=shelf.whole)])


@router.get("/runs/{run}/packet", response_class=Response)
def get_packet(shelf: Runs, run: str, redact: bool = False) -> Response:
    """As `unspool audit --no-replay` writes it, signed with the server's key."""
    run_id = shelf.id_of(run)
    made = packet_of(run_id or shelf.find(run).path, redact=redact or shelf.asked_for_redaction, store=shelf.whole)
    headers = {"Content-Disposition": f'attachment; filename="{run_id or "run"}.audit.zip"'}
    return Response(made.data, media_type="application/zip", headers=headers)


def as_shown(hold: Hold, shelf: Shelf) -> Hold:
    """A reason may name a person in words that no detector knows."""
    is_whole = "hold" in shelf.can and not shelf.asked_for_redaction
    return hold if is_whole else replace(hold, reason="", runs=[], tags={})
