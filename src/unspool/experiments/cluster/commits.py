"""One commit's files without its history, so that a worker can run a recording's code as it was."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from unspool.experiments.checkout import git
from unspool.experiments.cluster.packing import MAX_SIZE, repository_of
from unspool.experiments.cluster.withheld import has_secret_name, holds_a_private_key
from unspool.model.errors import UnspoolError
from unspool.store.folder import SUFFIX


class Commit(NamedTuple):
    """`objects` is a git pack. It lacks the files that are `withheld`."""

    repository: str
    objects: bytes
    withheld: list[str]


def pack_commit(project: Path, commit: str) -> Commit | None:
    """None if the client lacks it too."""
    top = repository_of(project)
    if top is None or not re.fullmatch(r"[0-9a-f]{40,64}", commit):
        return None
    if (listing := git(top, "ls-tree", "-r", "-t", "-l", "-z", commit)) is None:
        return None
    found = git(top, "grep", "-l", "-z", "-F", "PRIVATE KEY", commit) or b""
    suspects = {os.fsdecode(each).partition(":")[2] for each in found.split(b"\0")}
    objects = [commit, (git(top, "rev-parse", f"{commit}^{{tree}}") or b"").decode().strip()]
    withheld, size = list[str](), 0
    for entry in filter(None, os.fsdecode(listing).split("\0")):
        facts, _, name = entry.partition("\t")
        _, kind, object_id, length = facts.split()
        if kind == "tree":
            objects.append(object_id)
        elif kind == "blob" and (top / name).is_relative_to(project):
            is_key = name in suspects and holds_a_private_key(git(top, "cat-file", "blob", object_id) or b"")
            if is_key or has_secret_name(Path(name)) or name.endswith(SUFFIX):
                withheld += {name, str((top / name).relative_to(project))}  # git's versions start from either
            else:
                objects.append(object_id)
                size += int(length)
    if size > MAX_SIZE:
        raise UnspoolError(f"commit {commit[:12]} is over the limit of {MAX_SIZE >> 20} MiB; leave out --cluster")
    return Commit(str(top), _git(top, "pack-objects", "--stdout", given="\n".join([*objects, ""]).encode()), withheld)


def add_commit(repository: Path, commit: Commit) -> None:
    """`git archive` passes over what is withheld, and so does not miss it."""
    patterns = ("/" + re.sub(r"[^A-Za-z0-9./_-]", "?", os.fsencode(name).decode("latin-1")) for name in commit.withheld)
    with open(repository / ".git" / "info" / "attributes", "a", encoding="ascii") as attributes:
        attributes.write("".join(f"{pattern} export-ignore\n" for pattern in patterns))
    _git(repository, "index-pack", "--stdin", given=commit.objects)


def start_repository(folder: Path) -> None:
    """An empty one. It also marks the project's root, as the client's does."""
    for name in ("objects/pack", "refs", "info"):
        (folder / ".git" / name).mkdir(parents=True, exist_ok=True)
    (folder / ".git" / "HEAD").write_text("ref: refs/heads/main\n")


def _git(folder: Path, *arguments: str, given: bytes) -> bytes:
    try:
        done = subprocess.run(["git", "-C", str(folder), *arguments], input=given, capture_output=True, check=False)
    except OSError:
        raise UnspoolError("running the recorded code on a cluster needs git; install it on the workers") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()
        raise UnspoolError(f"git cannot pass the recorded commit on ({cause}); check it with `git fsck`")
    return done.stdout
