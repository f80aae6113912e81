"""Starting, following and cancelling jobs. FastAPI reads the annotations here as they are evaluated."""

import asyncio
import time
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request

from unspool.server.answers import Json
from unspool.server.jobs.board import Board
from unspool.server.jobs.kinds import KINDS as KINDS
from unspool.server.jobs.kinds import Kind
from unspool.server.jobs.shapes import Job
from unspool.server.reading.shelf import Runs, unredacted

_GLANCE = 0.03  # seconds between two looks at a job that somebody waits for

router = APIRouter(tags=["running code"], dependencies=[Depends(unredacted)])


async def _board_of(request: Request) -> Board:
    board: Board = request.app.state.board
    return board


Jobs = Annotated[Board, Depends(_board_of)]


@router.get("/jobs", response_model=list[Job[None]])
def list_jobs(board: Jobs) -> Json:
    """The running jobs and the last few others, newest first, without their results."""
    return Json([replace(job.view(), result=None) for job in board.all()])


@router.get("/jobs/{job}", response_model=Job[Any])
async def get_job(board: Jobs, job: str, wait: Annotated[float, Query(ge=0, le=60)] = 0) -> Json:
    """With `wait`, the answer is held for up to that many seconds, until the job changes."""
    running, deadline = board.find(job), time.monotonic() + wait
    first = latest = running.view()
    while latest == first and latest.state == "running" and time.monotonic() < deadline:
        await asyncio.sleep(_GLANCE)
        latest = running.view()
    return Json(latest)


@router.delete("/jobs/{job}", response_model=Job[Any])
def cancel_job(board: Jobs, job: str) -> Json:
    """Answers once its processes have ended. A branch that had gone live is kept."""
    running = board.find(job)
    running.cancel()
    running.wait()
    return Json(running.view())


def _add(name: str, kind: Kind) -> None:
    def start(shelf: Runs, board: Jobs, order: Any) -> Json:
        return Json(board.start(name, shelf.find(order.run).path, order.model_dump(exclude_unset=True)).view(), 202)

    start.__annotations__["order"] = kind.order
    shape = Job[kind.result]  # type: ignore[name-defined]
    options: dict[str, Any] = {"name": f"start_{name}", "description": kind.work.__doc__, "response_model": shape}
    router.add_api_route(f"/jobs/{name}", start, methods=["POST"], status_code=202, **options)


for _name, _kind in KINDS.items():
    _add(_name, _kind)
