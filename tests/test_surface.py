"""The public surface, and the page that describes the commands."""

import runpy
from pathlib import Path

SCRIPTS = Path(__file__).parents[1] / "scripts"


def test_nothing_public_goes_away_or_appears_by_accident():
    script = runpy.run_path(str(SCRIPTS / "surface.py"))
    today, kept = script["surface"](), set(script["KEPT"].read_text().splitlines())
    assert kept - today == set(), "programs may depend on these"
    assert today - kept == set(), "if they are to stay for good, run scripts/surface.py"


def test_the_command_reference_is_current():
    script = runpy.run_path(str(SCRIPTS / "reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run scripts/reference.py"
