"""`unspool demo`"""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

import click

from unspool.demo.stage import NotAsToldError
from unspool.demo.story import tell
from unspool.model.errors import UnspoolError


@click.command()
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="A new or empty folder for the demo's project. By default, a temporary one.",
)
def command(folder: Path | None) -> None:
    """Record a support agent as it hits a rare bug, then replay, inspect and fork the failing run.

    Needs no key and no network: the model is a stand-in on this machine. Exits 1 if anything is not as told.

    \b
    Example:
      unspool demo
    """
    is_ours = folder is None
    folder = folder or Path(tempfile.mkdtemp(prefix="unspool-demo-"))
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise UnspoolError(f"{folder} is not empty; name a new folder, or leave out --folder")
    try:
        tell(folder.resolve())
    except KeyboardInterrupt:
        if is_ours:  # nobody has been told where it is
            shutil.rmtree(folder, ignore_errors=True)
        raise
    except NotAsToldError as error:
        click.echo(f"unspool: the demo failed: {error} (its files are in {folder})", err=True)
        raise SystemExit(1) from None
