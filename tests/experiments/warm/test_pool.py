"""Suites whose replays are forks of a warm process. The libraries are small modules in a site-packages folder."""

import os
import shutil
import signal
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace
from glob import glob
from pathlib import Path

import pytest

import unspool
from support.keys import Pair
from support.world import AGENT, PATIENCE, UNSPOOL
from unspool.experiments.seal import Seal
from unspool.experiments.warm import pool
from unspool.experiments.warm.process import WarmProcess

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems use fresh processes")


class Suite:
    """Runs in this process, so that `how` can list the way that each replay took."""

    def __init__(self, world, monkeypatch):
        self.world, self.how, self.setenv = world, [], monkeypatch.setenv
        world.env["PYTHONPATH"] = str(world.root / "site-packages")
        world.write("", "unspool.toml")
        monkeypatch.chdir(world.project)
        for name in list(os.environ):
            monkeypatch.delenv(name)
        for name, value in world.env.items():
            monkeypatch.setenv(name, value)
        real_fresh, real_fork = pool._in_a_fresh_process, WarmProcess.replay

        def fresh(program, job):
            self.how.append(job.get("warm", "fresh"))
            return real_fresh(program, job)

        def fork(*arguments):
            forked = real_fork(*arguments)
            self.how.append("fork" if forked else "misfit")
            return forked

        monkeypatch.setattr(pool, "_in_a_fresh_process", fresh)
        monkeypatch.setattr(WarmProcess, "replay", fork)

    def libraries(self, **sources):
        for name, source in sources.items():
            self.world.write(source, f"../site-packages/{name.replace('_', '/').replace('/init', '/__init__')}.py")

    def record(self, *cases, **options):
        """Each case's name is its program's argument."""
        for case in cases:
            unspool.promote(unspool.record([*AGENT, case]).id, name=case, **options)

    def run(self, *cases):
        self.how.clear()
        return [replace(case, duration=0) for case in unspool.test(*cases, workers=1).cases]

    def failing(self, *cases):
        return [case.name for case in self.run(*cases) if not case.ok]


@pytest.fixture
def suite(world, monkeypatch):
    return Suite(world, monkeypatch)


def test_forks_give_the_results_of_fresh_processes(suite):
    suite.libraries(
        clockwork="""
        import random, time, uuid
        from os import getenv
        from time import time as now
        BEGAN, DICE = time.time(), [random.Random()]
        def new_id():
            return str(uuid.uuid4())
        KEY = new_id()
        """
    )
    suite.world.write("""
        import atexit, random, sys
        from concurrent.futures import ThreadPoolExecutor
        import clockwork
        from kit import ask, effect, run_agent
        def refund():
            effect("refund")
        print(run_agent(refund), *ThreadPoolExecutor().map(ask, "ab"), clockwork.DICE[0].random(), clockwork.new_id())
        atexit.register(print, "at exit")
        print(sys.argv[1:], sys.orig_argv[2:], clockwork.BEGAN, clockwork.now(), clockwork.getenv("CASE"))
        print(ask(sys.argv[1]), random.random(), {*"a set"}, [name for name in sys.modules if "clock" in name][-1])
        if sys.argv[1] == "crash":
            raise KeyError("gone")
        if sys.argv[1] == "status":
            raise SystemExit(3)
    """)
    for case in ("a", "b", "crash", "status"):
        suite.setenv("CASE", case)
        suite.record(case)
    assert suite.failing() == []
    assert suite.how == ["scout", "fork", "fork", "fork"]

    suite.world.edit('== "status"', '== "b"')
    suite.world.edit("ask(sys.argv[1])", "ask(sys.argv[1].replace('crash', 'other'))")
    warm = suite.run()
    assert [case.result for case in warm] == ["passed", "failed", "failed", "failed"]
    assert suite.how == ["scout", "fork", "fork", "fresh", "fork", "fresh", "fork"]  # an edit adds a try of the tools
    suite.setenv("UNSPOOL_FRESH", "1")
    assert suite.run() == warm
    assert suite.how == ["fresh"] * 5
    assert suite.world.effects() == ["refund"] * 4


def test_nothing_that_a_case_does_reaches_the_next(suite):
    suite.libraries(shared="seen = []")
    suite.world.write("seen = []", "own.py")
    suite.world.write("""
        import ctypes, os, sys
        import own, shared
        libc, note = ctypes.CDLL(None), os.path.join(os.path.dirname(shared.__file__), "note")
        is_replay = sys.dont_write_bytecode
        # None of these is a reading, so the record would not hide a leak.
        print(shared.seen, own.seen, libc.getenv(b"LEAK"), os.path.exists(note), os.getcwd() == "/", os.umask(0))
        shared.seen.append(1), own.seen.append(1), os.environ.update(LEAK="1"), os.chdir("/")
        if is_replay:
            with open(note, "w") as file:
                folder = os.readlink(f"/proc/self/fd/{file.fileno()}").partition("/rest/")[0]
            for place in (note, os.path.join(os.path.dirname(folder), "beside")):
                assert libc.mkdir(place.encode(), 0o700) == -1 or not SEALED
    """)
    with closing(Seal()) as seal:
        suite.world.edit("SEALED", str(seal.is_available))
    suite.record("a", "b", "c")
    assert suite.failing() == []
    assert suite.how == ["scout", "fork", "fork"]
    assert not (suite.world.root / "site-packages/note").exists()


def test_a_library_that_a_fork_would_have_otherwise_is_imported_in_each(suite):
    suite.libraries(
        steady="import sys\nsys.stderr.write('steady is imported')",
        timed="import time\nclass Start:\n    at = time.time()",
        derived="import random\nSEED = random.random()\nTWICE = 2 * SEED",
        rolled="import random\nclass Dice:\n    first = random.Random().random()",
        process="import os\nID = os.getpid()",
        threaded="from threading import *\nthread = Thread(target=Event().wait, daemon=True)\nthread.start()",
        reader="import os\nfile = os.open(__file__, os.O_RDONLY)",
        loud="print('hello')",
        setter="import os\nos.environ['SET'] = 'by a library'",
        dependent="import steady, timed",
    )
    suite.world.write("""
        import os, sys
        import dependent, timed, derived, rolled, process, threaded, reader, loud, setter
        is_alive = threaded.thread.ident in sys._current_frames()
        print(timed.Start.at, derived.TWICE, rolled.Dice.first, process.ID == os.getpid.__wrapped__(), is_alive)
        print(os.read(reader.file, 6), os.environ["SET"])
    """)
    suite.record("a", "b", "c")
    assert suite.failing() == []
    assert suite.how == ["scout", "fork", "fork"]
    # Of the failure that is not confirmed, the stderr is the fork's.
    suite.world.edit('os.environ["SET"]', '"edited"')
    assert ["steady is imported" in case.stderr for case in suite.run()] == [True, True, False]
    assert suite.how == ["scout", "fork", "fresh", "fork"]


def test_an_edit_that_would_change_an_import_fails_its_case(suite, monkeypatch):
    """Each of these would pass if a fork were simply given what the scout had imported."""
    edits = {
        "variable": "os.environ['MODE'] = 'other'",
        "argument": "sys.argv.append('--loud')",
        "path": "sys.path.insert(0, 'vendored')",
        "stub": "sys.modules['base'] = type(sys)('base'); vars(sys.modules['base']).update(LIMIT=0, plugins=[])",
        "extra": "imports.remove('sdk.extra')",
        "plugin": "imports.remove('plugin')",
    }
    suite.libraries(
        base="LIMIT, plugins = 1, []",
        plugin="import base\nbase.plugins.append('plugin')",
        sdk_init="import os\nfrom base import LIMIT\nMODE = os.getenv('MODE')",
        sdk_extra="NAME = 'extra'",
        flags="import sys\nLOUD = '--loud' in sys.argv",
    )
    suite.world.write("LIMIT, MODE = 2, None", "vendored/sdk.py")
    suite.world.write("""
        import os, sys
        case, imports = sys.argv[1], ["sdk", "sdk.extra", "plugin", "flags"]
        sys.argv[1:] = ["first"]
        # here
        for name in imports:
            __import__(name)
        sdk, base, flags = (sys.modules[name] for name in ("sdk", "base", "flags"))
        print(case == "first" or (sdk.LIMIT, sdk.MODE, sdk.extra.NAME, base.plugins, flags.LOUD))
    """)
    suite.record("first", "same")
    cases = suite.world.project / "tests/cases"
    for name, argument in ({name: name for name in edits} | {"warming": "first"}).items():
        shutil.copytree(cases / ("first" if argument == "first" else "same"), cases / name)
        settings = (cases / name / "expect.toml").read_text().partition("[case]")[0]
        (cases / name / "expect.toml").write_text(f"{settings}\n[case]\ncommand = {[*AGENT, argument]}")
    suite.world.edit("# here", f"exec({edits}.get(case, ''))")
    monkeypatch.setattr(pool, "_MISFITS", 100)
    assert suite.failing("first", "warming", *edits, "same") == list(edits)
    assert suite.how == ["scout", "fork", *["misfit", "fresh"] * len(edits), "fork"]

    suite.world.edit("for name in imports:", "import base\nbase.LIMIT = 5\nfor name in imports:")
    assert suite.failing("first", "warming", "same") == ["same"]


@pytest.mark.parametrize(
    ("edit", "way"),
    [
        ("logging.config.dictConfig({'version': 1})", "fork"),
        ("[setattr(each, 'level', 50) for each in logging.root.manager.loggerDict.values()]", "fork"),
        ("logging.getLogger('sdk').setLevel(50)", "misfit"),
    ],
)
def test_logging_that_is_set_up_before_an_import_comes_before_it_in_a_fork(suite, edit, way):
    suite.libraries(
        sdk="""
        import logging
        log = logging.getLogger("sdk.http")
        logging.getLogger("sdk").setLevel(logging.INFO)
        """
    )
    suite.world.write(f"""
        import logging.config, sys
        logging.getLogger("sdk.http.pool")
        # here
        import sdk
        {edit}
        logging.basicConfig(stream=sys.stdout)
        sdk.log.info("sent")
        print(logging.getLogger("sdk.http.pool").parent is sdk.log is logging.getLogger("sdk.http"))
    """)
    suite.record("a", "b", "c")
    assert suite.failing() == []
    assert suite.how == ["scout", "fork", "fork"]
    suite.world.edit(edit, "")
    suite.world.edit("# here", edit)
    assert suite.failing() == ["a", "b", "c"]
    assert suite.how[:3] == ["scout", way, "fresh"]


@pytest.mark.parametrize(
    ("library", "edit"),
    [
        ("logging.basicConfig()", "logging.basicConfig(stream=sys.stdout)"),
        ("warnings.warn('old', DeprecationWarning)", "warnings.simplefilter('error')"),
        ("sys.setrecursionlimit(2000)", "sys.setrecursionlimit(LIMIT := 3000)"),
        ("log = logging.getLogger('sdk')", "logging.setLoggerClass(type('Own', (logging.Logger,), {}))"),
    ],
)
def test_what_one_case_sets_before_an_import_is_not_lost_on_it(suite, library, edit):
    suite.libraries(sdk=f"import logging, sys, warnings\nlog = None\n{library}")
    suite.world.write("""
        import logging, sys, warnings
        LIMIT = None
        # here
        import sdk
        logging.error("logged")
        print(type(sdk.log), LIMIT in (None, sys.getrecursionlimit()))
    """)
    suite.record("a", "b", "c")
    suite.world.edit("# here", f"if sys.argv[1] == 'c': {edit}")
    assert suite.failing() == ["c"]


def test_a_failure_that_only_forks_have_ends_their_use(suite):
    suite.libraries(ids="import uuid\nALL = list(uuid.uuid4() for _ in range(1))")
    suite.world.write("import ids\nprint(ids.ALL)")
    suite.record("a", "b", "c")
    assert suite.failing() == []
    assert suite.how == ["scout", "fork", "fresh", "fresh"]


def test_wrappers_other_hash_seeds_and_small_suites_get_fresh_processes(suite):
    suite.world.write("print(hash('text'))")
    suite.record("a", "b")
    suite.record("wrapped", command=["sh", "-c", f"{sys.executable} agent.py"])
    suite.setenv("PYTHONHASHSEED", "7")
    suite.record("seeded")
    assert suite.failing("a", "wrapped", "seeded", "b") == []
    assert suite.how == ["scout", "fresh", "scout", "fork"]
    assert suite.failing("a", "b") == []
    assert suite.how == ["fresh", "fresh"]


def test_the_cases_that_pytest_collects_are_forks_too(suite):
    suite.libraries(noisy="import sys\nsys.stderr.write('noisy is imported')")
    suite.world.write("import noisy\nprint(1)")
    suite.record("a")
    for name in "bc":
        shutil.copytree(suite.world.project / "tests/cases/a", suite.world.project / "tests/cases" / name)
    suite.world.edit("1", "2")
    suite.world.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    result = suite.world.run(sys.executable, "-m", "pytest", "-p", "unspool.pytest_plugin", "-rN")
    assert "3 failed" in result.stdout
    assert result.stdout.count("noisy is imported") == 2  # by the scout, and where the first fork is confirmed
    assert not list((suite.world.root / "tmp").iterdir())


def test_metrics_fork_a_services_encrypted_runs(suite):
    pair = Pair()
    suite.world.write(pair.settings, "unspool.toml")
    suite.world.write(
        """
        import unspool
        from kit import ask

        @unspool.agent
        def handle(question):
            return ask("Be brief. " + question)
        """,
        "service.py",
    )
    served = suite.world.run(sys.executable, "-c", "import service; [service.handle(each) for each in 'abc']")
    assert served.returncode == 0, served.stderr
    suite.setenv("UNSPOOL_PRIVATE_KEY", pair.private)
    suite.world.edit("brief", "kind", "service.py")
    result = unspool.metrics(workers=1)
    assert (result.replayed, result.prompt_drift, result.nondeterministic) == (3, 1, {})
    assert suite.how == ["scout", "fork", "fresh", *["fork"] * 4]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_suite_leaves_no_process_behind(suite, number):
    world = suite.world
    world.write("import sys\nprint(1)\n")
    suite.record("a", "b")
    shutil.copytree(world.project / "tests/cases/b", world.project / "tests/cases/c")
    world.edit("print(1)", "if sys.argv[1] == 'b':\n    open('waiting', 'w'); __import__('select').select([], [], [])")
    process = world.start(UNSPOOL, "test", "--workers", "1")
    _wait_for(lambda: glob(f"{world.root}/tmp/*/*/project/waiting"))
    assert len(_in_group(process.pid)) == 3
    os.killpg(process.pid, number) if number == signal.SIGINT else process.kill()
    ended = world.finish(process)
    assert (ended.returncode, "Traceback" in ended.stderr) == (130 if number == signal.SIGINT else -number, False)
    _wait_for(lambda: not _in_group(process.pid))
    assert number == signal.SIGKILL or not list((world.root / "tmp").iterdir())


def _in_group(group):
    found = []
    for path in map(Path, glob("/proc/[0-9]*/stat")):
        with suppress(OSError):
            state, _, its_group = path.read_text().rpartition(")")[2].split()[:3]
            found += [path] * (state != "Z" and int(its_group) == group)
    return found


def _wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
