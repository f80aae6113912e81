import pytest

from support.team import OPERATOR, backend_on, postgres_store, services


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An empty database, and a folder as the bucket: it is quicker than SeaweedFS, and can be looked into."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return postgres_store() | {"UNSPOOL_OBJECTS": f"file://{tmp_path}/bucket"}


@pytest.fixture
def backend(store):
    with backend_on(store) as backend:
        yield backend


@pytest.fixture
def archive(backend):
    return backend.archive("shop", OPERATOR)


@pytest.fixture
def made(tmp_path):
    return tmp_path / "made"


@pytest.fixture
def sql(store):
    return lambda statement: services()[0].sql(statement, store["UNSPOOL_STORE"])


@pytest.fixture
def objects(tmp_path):
    """The keys of the runs' objects."""
    runs = tmp_path / "bucket" / "projects" / "shop" / "runs"
    return lambda: sorted(str(path.relative_to(runs)) for path in runs.glob("*/*"))


@pytest.fixture
def bucket_class():
    services()  # which skips where obstore is missing
    from unspool.archives.postgres.bucket import Bucket

    return Bucket


@pytest.fixture
def fetched(bucket_class, monkeypatch):
    """The ids of the runs whose files are read from the bucket."""
    ids, fetch = [], bucket_class.fetch
    monkeypatch.setattr(
        bucket_class, "fetch", lambda self, key, *more: ids.append(key.split("/")[3]) or fetch(self, key, *more)
    )
    return ids
