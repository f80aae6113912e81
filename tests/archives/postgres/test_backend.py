from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from builders import support_run
from support.servers import PASSWORD, free_port
from support.team import OPERATOR, backend_on, postgres_store, services
from unspool import UnspoolError
from unspool.archives.backend import open_backend
from unspool.store.archive import Query, UnavailableError


def test_copies_that_start_at_once_set_up_one_schema_and_refuse_a_newer_one(store, sql, monkeypatch):
    monkeypatch.setenv("UNSPOOL_OBJECTS", store["UNSPOOL_OBJECTS"])
    with ThreadPoolExecutor(3) as pool:
        first, second, third = pool.map(open_backend, [store["UNSPOOL_STORE"]] * 3)
    with first, second, third:
        assert len({each.archive("shop", OPERATOR).redactor().fingerprint for each in (first, second, third)}) == 1
        assert PASSWORD not in first.location
    sql("UPDATE unspool_version SET version_num = 'v999'")
    with pytest.raises(UnspoolError, match="newer Unspool"):
        backend_on(store)


def test_what_is_set_wrongly_is_named_without_the_password(backend, store, monkeypatch):
    address, closed = store["UNSPOOL_STORE"], f"127.0.0.1:{free_port()}"
    on_s3 = {"UNSPOOL_OBJECTS": "s3://runs/other"}
    for changes, error, words in [
        ({"UNSPOOL_STORE": address.replace(PASSWORD, f"{PASSWORD}2")}, UnavailableError, "authentication failed"),
        ({"UNSPOOL_STORE": f"postgresql://me:{PASSWORD}@{closed}/db"}, UnavailableError, "Connection refused"),
        ({"UNSPOOL_STORE": f"postgresql://me:a@{PASSWORD}@{closed}/db"}, UnspoolError, "malformed"),
        ({"UNSPOOL_OBJECTS": ""}, UnspoolError, "set UNSPOOL_OBJECTS"),
        ({"UNSPOOL_OBJECTS": f"s3://me:{PASSWORD}@runs"}, UnspoolError, "set UNSPOOL_OBJECTS"),
        (on_s3, UnspoolError, "belongs with another bucket"),
        (on_s3 | {"AWS_SECRET_ACCESS_KEY": f"{PASSWORD}2"}, UnavailableError, "SignatureDoesNotMatch"),
        (on_s3 | {"AWS_ENDPOINT_URL": f"http://{closed}"}, UnavailableError, "Connection ?[Rr]efused"),
        (on_s3 | {"AWS_ALLOW_HTTP": ""}, UnspoolError, "in the clear"),
    ]:
        with pytest.raises(error, match=words) as raised:
            backend_on(store | changes)
        assert PASSWORD not in str(raised.value)

    monkeypatch.setattr(
        "unspool.archives.postgres.bucket.S3Store",
        lambda *_, **__: pytest.fail("it would look for credentials elsewhere"),
    )
    with pytest.raises(UnspoolError, match="no credentials"):
        backend_on(store | on_s3 | {"AWS_SECRET_ACCESS_KEY": ""})


def test_a_bucket_that_overwrites_is_refused(store, bucket_class, monkeypatch):
    create = bucket_class.create
    monkeypatch.setattr(bucket_class, "create", lambda *arguments: create(*arguments) or True)
    with pytest.raises(UnspoolError, match="written twice"):
        backend_on(store)


def test_seaweedfs_takes_one_of_several_writes_to_a_key(bucket_class, monkeypatch):
    for name, value in postgres_store().items():
        monkeypatch.setenv(name, value)
    objects = bucket_class()
    with ThreadPoolExecutor(4) as pool:
        taken = list(pool.map(lambda number: objects.create("key", b"%d" % number), range(4)))
    assert (sum(taken), objects.read("key")) == (1, b"%d" % taken.index(True))


def test_the_services_listen_on_loopback_alone():
    listening = {
        f"socket:[{fields[9]}]": fields[1].partition(":")[0]
        for table in Path("/proc/net").glob("tcp*")
        for fields in map(str.split, table.read_text().splitlines())
        if fields[3] == "0A"
    }
    for server in services():
        held = [path.resolve().name for path in Path(f"/proc/{server.pid}/fd").iterdir()]
        assert {listening[each] for each in held if each in listening} == {"0100007F"}


def test_it_outlives_its_connections(backend, archive, made, sql):
    archive.upload((run := support_run(made)).path)
    ended = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'unspool'"
    assert sql(f"{ended} AND datname = current_database()")
    backend.check()
    assert [line["id"] for line in archive.runs(Query())] == [run.id]
