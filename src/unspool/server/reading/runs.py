"""A run as a whole, its family, and how two runs differ. `run` is an id, the start of one, a name or `latest`."""

from __future__ import annotations

from fastapi import APIRouter

from unspool import api
from unspool.analysis.diff.views import Diff
from unspool.analysis.lineage.views import Lineage
from unspool.analysis.runs import timeline
from unspool.analysis.viewer.run import heading_of, report_of
from unspool.analysis.viewer.shapes import Heading, Report, Timeline
from unspool.analysis.views import Branch, Decision
from unspool.server.answers import Json
from unspool.server.reading.shelf import Runs

router = APIRouter(tags=["reading"])


@router.get("/runs/{run}", response_model=Heading)
def get_run(shelf: Runs, run: str) -> Json:
    """Quick at any size. To follow a running recording, ask again until `version` changes."""
    with shelf.open(run) as (place, opened):
        return Json(heading_of(place, opened.summary, opened.version))


@router.get("/runs/{run}/timeline", response_model=Timeline)
def get_timeline(shelf: Runs, run: str) -> Json:
    """Every step's place in time and its lane. No body is read."""
    with shelf.open(run) as (_, opened):
        return Json(opened.timeline)


@router.get("/runs/{run}/report", response_model=Report)
def get_report(shelf: Runs, run: str) -> Json:
    """Totals, conditions, annotations and output. Every answer in the run is parsed for it."""
    with shelf.open(run) as (place, opened):
        report = opened.once("report", lambda: report_of(timeline(opened.file.load(), place.path, with_steps=False)))
        return Json(place.amend(report))


@router.get("/runs/{run}/branches", response_model=Branch)
def get_branches(shelf: Runs, run: str) -> Json:
    """The tree of the run's family, from its oldest ancestor."""
    tree = api.branches(path := shelf.find(run).path, store=shelf.store)
    if relatives := [each for each in _ids_in(tree) if each != path.stem]:
        shelf.log("list", relatives)
    return Json(tree)


@router.get("/runs/{run}/decisions", response_model=list[Decision])
def get_decisions(shelf: Runs, run: str) -> Json:
    """Each reasoning text, plan, choice of tool and verdict, beside what followed it."""
    return Json(api.decisions(shelf.find(run).path, store=shelf.store))


@router.get("/runs/{run}/lineage", response_model=Lineage)
def get_lineage(shelf: Runs, run: str) -> Json:
    """The prompts, models, schemas, documents and code that made the run."""
    return Json(api.lineage(shelf.find(run).path, store=shelf.store))


@router.get("/diff", response_model=Diff)
def get_diff(shelf: Runs, a: str, b: str, noise: bool = False) -> Json:
    """How run `b` differs from run `a`. With `noise`, ids, times, key order and whitespace count too."""
    return Json(api.diff(shelf.find(a).path, shelf.find(b).path, noise=noise, store=shelf.store))


def _ids_in(tree: Branch) -> list[str]:
    for branch in (members := [tree]):
        members += branch.branches
    return [branch.id for branch in members]
