"""The public surface, and the pages that describe it."""

import re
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


def test_the_python_reference_is_current_and_complete():
    script = runpy.run_path(str(SCRIPTS / "reference.py"))
    page = script["API_PAGE"].read_text(encoding="utf-8")
    assert page == script["api_page"](), "run scripts/reference.py"
    rows = set(re.findall(r"(?m)^\| \(?`(\w+)", page))
    assert script["_SURFACE"]["public"]().keys() - rows == set(), "give each a row, and run scripts/reference.py"
