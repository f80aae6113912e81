"""`unspool keys`, and the places that a private key can come from."""

import json
import stat

import pytest

import unspool
from builders import recording, support_run
from support.keys import Pair, readable_in, traces_of
from unspool.store.access_log import read_log
from unspool.store.folder import Store


def as_json(world, *arguments, status=0):
    result = world.unspool(*arguments, "--json")
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def test_from_a_store_in_the_clear_to_one_key_and_then_another(world):
    run = support_run(world.store, name="planted-name")
    unspool.tag(run.id, {"user": "planted-user"}, store=world.store)
    shown, planted = (world.runs(), world.show(run.id)), ["planted-name", "planted-user", "It has shipped"]
    assert "no public key" in world.refusal("keys", "rotate")

    world.write(world.unspool("keys", "create", "old").stdout, "unspool.toml")
    old = world.root / "home/.config/unspool/keys/old.pem"
    assert stat.S_IMODE(old.stat().st_mode) == 0o600
    assert "exists" in world.refusal("keys", "create", "old")
    assert as_json(world, "keys", "rotate")["clear"] == 1
    assert traces_of(planted, readable_in(world.store)) == planted
    assert as_json(world, "keys", "rotate", "--encrypt")["encrypted"] == [run.id]
    assert traces_of(planted, readable_in(world.store)) == []
    assert (world.runs(), world.show(run.id)) == shown

    world.write(world.unspool("keys", "create", "new").stdout, "unspool.toml")
    assert [(key["scopes"], key["runs"]) for key in as_json(world, "keys", "list")] == [([None], 0), ([], 1)]
    digest = as_json(world, "verify", run.id)["digest"]
    assert as_json(world, "keys", "rotate")["rewrapped"] == [run.id]
    old.unlink()
    assert (world.runs(), world.show(run.id), as_json(world, "verify", run.id)["digest"]) == (*shown, digest)
    assert as_json(world, "keys", "rotate")["unchanged"] == 1
    assert [entry["action"] for entry in read_log(Store(world.store)).entries].count("rotate") == 2
    assert "new.pem" in world.unspool("keys").stdout


def test_a_rotation_leaves_what_it_could_lose_and_says_so(world):
    world.write(Pair().settings, "unspool.toml")
    finished = support_run(world.store)
    assert "--give-away" in as_json(world, "keys", "rotate", "--encrypt", status=1)["left"][finished.id]
    with recording(world.store) as running:
        done = as_json(world, "keys", "rotate", "--encrypt", "--give-away", status=1)
    assert (done["encrypted"], list(done["left"])) == ([finished.id], [running.id])

    world.write(world.unspool("keys", "create", "new").stdout, "unspool.toml")
    result = world.unspool("keys", "rotate")
    assert (result.returncode, f"left run {finished.id}: it is encrypted" in result.stderr) == (1, True), result.stderr


SAVED_AS = {
    "PEM": str.encode,
    "Windows": lambda pem: b"\xef\xbb\xbf" + pem.replace("\n", "\r\n").encode(),
    "PowerShell": lambda pem: pem.encode("utf-16"),
    "one line": lambda pem: pem.replace("\n", "\\n").encode(),
    "bare": lambda pem: pem.split("\n")[1].encode(),
}


@pytest.fixture
def locked(tmp_path, monkeypatch):
    """The pair for which the store's one run is encrypted."""
    from unspool.experiments.keys.rotating import rotate

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("UNSPOOL_STORE", str(tmp_path / "store"))
    (tmp_path / "unspool.toml").write_text((pair := Pair()).settings)
    support_run(tmp_path / "store", name="kept")
    rotate(Store(), tmp_path, encrypt=True, give_away=True)
    with pytest.raises(unspool.RunLockedError):
        unspool.load("latest")
    return pair


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("source", ["variable", 'key_file = "key"', 'key_command = "cat key"'])
def test_a_private_key_is_found_however_it_was_saved(locked, tmp_path, monkeypatch, source, form):
    (tmp_path / "key").write_bytes(SAVED_AS[form](locked.private))
    if source == "variable":
        monkeypatch.setenv("UNSPOOL_PRIVATE_KEY", "key")
    else:
        (tmp_path / "unspool.toml").write_text(locked.settings + source)
    assert unspool.load("kept").status == "ok"


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ('key_file = "absent"', "absent"),
        ('key_file = "unspool.toml"', "holds a public key"),
        ('key_command = "exit 3"', "key_command exited 3"),
        ('key_command = "echo planted"', "holds no key"),
        ('keyfile = "key"', "did you mean 'key_file'"),
    ],
)
def test_a_source_that_fails_is_named_and_never_quoted(locked, tmp_path, setting, cause):
    (tmp_path / "unspool.toml").write_text(locked.settings + setting)
    with pytest.raises(unspool.RunLockedError, match=cause) as raised:
        unspool.load("latest")
    assert "planted" not in str(raised.value)
