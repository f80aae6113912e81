"""Stores that earlier code wrote, kept in `kept/` as they were. Never write them anew: add a folder."""

import shutil
from pathlib import Path

import unspool

KEPT = Path(__file__).with_name("kept")


def test_a_store_in_format_1_opens_whole(tmp_path):
    store = shutil.copytree(KEPT / "format-1", tmp_path / "store")
    killed, refund = unspool.runs(store=store)
    assert (killed.status, killed.parent, killed.forked_at) == ("incomplete", refund.id, 2)
    assert (refund.name, refund.status, refund.tags) == ("refund", "ok", {"user": "u-17", "triage": "done"})
    run = unspool.load("refund", store=store)
    assert ([step.kind for step in run.steps], run.stdout) == (["model", "tool", "model"], "It has shipped.\n")
    assert unspool.load_step("refund", "2.1", store=store).received == b'{"state": "shipped"}'
    assert [each.title for each in unspool.incidents(store=store)] == ["Wrong state"]
    checks = [unspool.verify(each.id, store=store) for each in (killed, refund)]
    assert [(each.intact, each.sealed) for each in checks] == [(True, False), (True, True)]
