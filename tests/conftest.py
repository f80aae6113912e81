import os
import signal
from importlib.util import find_spec
from itertools import accumulate

import pytest

pytest.register_assert_rewrite("support.world")

# A process that imports one of these takes seconds to start, and most tests start several.
_SLOW_TO_IMPORT = {"agents", "anthropic", "boto3", "google", "langchain", "langchain_openai", "langgraph", "litellm"}
_SLOW_TO_IMPORT |= {"llama_index", "mcp", "ollama", "pydantic_ai", "smolagents", "sqlalchemy", "strands"}
# Tests that share servers or a browser go to one worker, which starts them once.
_SHARING = {
    "team": ("tests/archives/", "tests/server/team/", "tests/store/remote/"),
    "browser": ("tests/web/",),
    "cluster": ("tests/experiments/cluster/",),
}


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and would hand that down to the commands that tests interrupt.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_itemcollected(item):
    needed = {module.partition(".")[0] for marker in item.iter_markers("needs") for module in marker.args}
    if needed & _SLOW_TO_IMPORT or "integrations" in item.path.parts:
        item.add_marker("frameworks")
    for name, folders in _SHARING.items():
        if item.nodeid.startswith(folders):
            item.add_marker(pytest.mark.xdist_group(name))


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        for module in marker.args:
            if not all(map(find_spec, accumulate(module.split("."), "{}.{}".format))):
                (pytest.fail if os.environ.get("UNSPOOL_TEST_NO_SKIPS") else pytest.skip)(f"{module} is not installed")


@pytest.fixture
def world(tmp_path):
    from support.world import World

    world = World(tmp_path.resolve())
    yield world
    world.close()
