import errno
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from unspool.archives.backend import open_backend
from unspool.store.files import create_once, locked, replacing, rewrite, try_lock
from unspool.store.folder import Store
from unspool.store.stamps import stamp


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_failed_write_leaves_the_file_as_it_was_and_no_draft(tmp_path):
    def fill_the_disk():
        with replacing(path, "rewriting") as draft:
            draft.write_bytes(b"ne")
            raise OSError(errno.ENOSPC, "full")

    rewrite(path := tmp_path / "file", b"old")
    with pytest.raises(OSError, match="full"):
        fill_the_disk()
    assert (list(tmp_path.iterdir()), path.read_bytes(), mode(path)) == ([path], b"old", 0o600)


@pytest.mark.parametrize("link", [os.link, mock.Mock(side_effect=PermissionError)], ids=["links", "no links"])
def test_all_who_create_a_file_at_once_read_the_same_content(tmp_path, monkeypatch, link):
    def create(number):
        create_once(path, b"%d" % number)
        return path.read_bytes()

    path = tmp_path / "key"
    monkeypatch.setattr(os, "link", link)
    with ThreadPoolExecutor(4) as pool:
        (content,) = set(pool.map(create, range(8)))
    assert (list(tmp_path.iterdir()), content.isdigit()) == ([path], True)


def test_the_key_of_a_stores_stamps_is_private(tmp_path):
    stamp(Store(tmp_path), "0" * 14)
    assert mode(tmp_path / "trust" / "key") == 0o600


def test_a_lock_is_held_for_its_block(tmp_path):
    (path := tmp_path / "lock").touch()
    with path.open() as other:
        with locked(path):
            assert not try_lock(other.fileno())
        assert try_lock(other.fileno())


def test_a_schedule_is_kept_on_a_file_system_without_locks(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", mock.Mock(side_effect=OSError(errno.ENOLCK, "no locks")))
    with open_backend(tmp_path) as backend:
        assert [backend.is_due("prune", 60) for _ in range(2)] == [True, False]
