import pytest

from builders import fork_of, run_command
from support.ageing import aged, child_of
from unspool.model.errors import UnspoolError
from unspool.store.folder import Store
from unspool.store.holds import Holds, add_hold, add_release, all_holds


def held(store, *runs):
    holds = Holds(Store(store))
    return [bool(holds.on(run.id)) for run in runs]


def test_a_hold_covers_descendants_and_no_ancestor(tmp_path):
    top = aged(tmp_path, 1)
    named = aged(tmp_path, 1, fork=fork_of(top, 1))
    hold = add_hold(Store(tmp_path), "case 7", [named.id], {})
    fork = aged(tmp_path, 0, fork=fork_of(named, 1))
    child = aged(tmp_path, 0, tags=child_of(fork))
    assert held(tmp_path, top, named, fork, child) == [False, True, True, True]
    add_release(Store(tmp_path), hold.id)
    assert held(tmp_path, named, fork) == [False, False]


def test_a_hold_by_tag_covers_later_runs_and_outlasts_the_tag(tmp_path):
    add_hold(Store(tmp_path), "case 7", [], {"user": "u1", "eu": None})
    both, one = aged(tmp_path, 0, tags={"user": "u1", "eu": "de"}), aged(tmp_path, 0, tags={"user": "u1"})
    other, fork = aged(tmp_path, 0, tags={"user": "u2", "eu": ""}), aged(tmp_path, 0, fork=fork_of(both, 1))
    assert held(tmp_path, both, one, other, fork) == [True, False, False, True]
    run_command(tmp_path, "tag", one.id, "eu")
    run_command(tmp_path, "tag", one.id, "--remove", "eu", "--remove", "user")
    assert held(tmp_path, one) == [True]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-9],
        lambda content: content.replace(b"run-a", b"run-x"),
        lambda content: content.split(b"\n", 1)[1],
        lambda content: content + b'{"type": "release", "id": "h1"}\n',
        lambda content: content + b"[]\n",
    ],
)
def test_damage_releases_nothing(tmp_path, damage):
    store, path = Store(tmp_path), tmp_path / "holds" / "holds.jsonl"
    add_hold(store, "one", ["run-a"], {})
    add_hold(store, "two", ["run-b"], {})
    assert [hold.id for hold in all_holds(store)] == ["h1", "h2"]
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UnspoolError, match="is damaged at line"):
        Holds(store)
