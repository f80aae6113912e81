"""Making the index say what the bucket holds, while servers go on using both."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, groupby, islice

from unspool.archives.postgres import writing
from unspool.archives.postgres.objects import RUN_KEY
from unspool.archives.postgres.project import INCOMPLETE, Project, Services
from unspool.model.errors import UnspoolError
from unspool.store.archive import Json, UnavailableError

_THREADS = 4  # for the bucket's delays
_PAGE = 200


def reindex(services: Services, progress: Callable[[int], object]) -> Json:
    """Each run is looked up again under its lock, so one that is erased meanwhile does not come back."""
    count, problems = 0, dict[str, str]()

    def settle(run: tuple[str, str]) -> bool:
        project = Project(services, run[0])
        try:
            with project.session() as session, writing.changing(session, project, run[1], anew=True) as row:
                return row is not None
        except UnavailableError:
            raise
        except UnspoolError as error:
            problems[f"{services.bucket.location}/{project.objects(run[1]).folder}"] = str(error)
            return False

    with services.database.session() as session:
        session.set_fact(INCOMPLETE, "yes")
    with ThreadPoolExecutor(_THREADS) as pool:
        for page in chain(_in_the_index(services), _only_in_the_bucket(services)):
            for is_indexed in pool.map(settle, page):
                progress((count := count + is_indexed) + len(problems))
    with services.database.session() as session:
        session.set_fact(INCOMPLETE, "")
    return {"runs": count, "problems": problems}


def _only_in_the_bucket(services: Services) -> Iterator[list[tuple[str, str]]]:
    keys = filter(None, (RUN_KEY.fullmatch(key) for key, _ in services.bucket.sizes("projects")))
    stored = (run for run, _ in groupby((key[1], key[2]) for key in keys))
    while page := list(islice(stored, _PAGE)):
        with services.database.session() as session:
            rows = session.rows(
                "SELECT * FROM unnest(CAST(:projects AS text[]), CAST(:ids AS text[])) AS given (project, id)"
                " WHERE NOT EXISTS (SELECT FROM runs WHERE (project, id) = (given.project, given.id) OFFSET 0)",
                projects=[project for project, _ in page],
                ids=[run_id for _, run_id in page],
            )
        yield [(row.project, row.id) for row in rows]


def _in_the_index(services: Services) -> Iterator[list[tuple[str, str]]]:
    """A database from a backup has runs that were changed or removed since."""
    statement = "SELECT project, id FROM runs WHERE (project, id) > (:project, :id) ORDER BY project, id LIMIT :most"
    page = [("", "")]
    while True:
        with services.database.session() as session:
            rows = session.rows(statement, project=page[-1][0], id=page[-1][1], most=_PAGE)
        if not rows:
            return
        yield (page := [(row.project, row.id) for row in rows])
