import shutil

import pytest

from builders import support_run
from unspool.cli import group
from unspool.cli.tasks import COMMANDS

ASK = """
    eval "$(unspool completion bash)"
    compopt() { printf "$2"; }
    for line in "$@"; do
        read -ra COMP_WORDS <<<"$line"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMPREPLY=()
        _unspool_completion unspool; echo "${COMPREPLY[*]}"
    done
"""


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
def test_bash_completes_commands_options_runs_and_files(world):
    run = support_run(world.store, name="refund-bug")
    support_run(world.store, name="refund $(reboot)")
    world.write("", "tests/cases/billing/refund/run.spool")
    lines = [
        "unspool rep",
        "unspool replay --rec",
        "unspool diff latest ref",
        f"unspool show {run.id[:-1]}",
        "unspool import x",
        "unspool test bil",
        "unspool export latest --format ht",
    ]
    answered = world.run("bash", "-c", ASK, "bash", *lines)
    assert answered.stdout.splitlines() == [
        "replay",
        "--recorded-code",
        "refund-bug",
        run.id,
        "default",
        "billing/refund",
        "html",
    ], answered.stderr


def test_every_command_has_an_example():
    assert [
        name
        for name in COMMANDS
        if f"unspool {name}" not in group.get_command(group.make_context("unspool", []), name).help
    ] == []
