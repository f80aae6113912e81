"""The web debugger in real Chromium, of which a test process starts one.

Import the fixtures into a test module or a conftest.py: `tab` is a new page, and `stage` (which needs `shared_tab`) is
one that tests share, with its server and `store`, since loading the page is most of a test's cost.
A test fails if its page logs an error, throws, or asks for an address off loopback. Wait with `expect`, never for a
time.
"""

import atexit
import shutil
from contextlib import ExitStack
from functools import cache
from urllib.parse import urlsplit

import pytest

# Only there to turn a hang into a failure.
PATIENCE_MS = 60_000
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,PaintHolding,OptimizationHints",
    "--js-flags=--jitless",  # no page lives long enough to repay its compiling
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Chromium:
    """Playwright's synchronous API marks its event loop as running in this thread, which would break `asyncio.run`
    in every later test. So the mark is set only while a tab is open.
    """

    def __init__(self, program):
        import asyncio

        from playwright.sync_api import expect, sync_playwright

        expect.set_options(timeout=PATIENCE_MS)
        self._playwright = sync_playwright().start()
        self.browser = self._playwright.chromium.launch(executable_path=program, args=_FLAGS)
        # Tests share a profile, since each new one opens a window, which costs seconds of CPU. Their ports keep them
        # apart, and the blank page keeps the window open between them.
        self._context = self.browser.new_context(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
        self._context.set_default_timeout(PATIENCE_MS)
        self._context.new_page()
        self._mark, self._loop = asyncio._set_running_loop, asyncio._get_running_loop()
        self._mark(None)
        self._users = 0
        atexit.register(self._close)

    def __enter__(self):
        self._users += 1
        self._mark(self._loop)
        return self._context

    def __exit__(self, *_):
        self._users -= 1
        self._mark(self._loop if self._users else None)

    def _close(self):
        with self:
            self.browser.close()
            self._playwright.stop()


@cache
def chromium():
    # The shell has the same engine and draws no window around a page.
    program = next(filter(None, map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))), None)
    if program is None:
        pytest.skip("neither chromium-headless-shell nor chromium is on PATH")
    pytest.importorskip("playwright")
    return Chromium(program)


def expect(actual):
    """Playwright's, imported only by the tests that use it."""
    from playwright.sync_api import expect

    return expect(actual)


class Tab:
    """A page at laptop size."""

    def __init__(self, context, stack):
        self._servers = stack.enter_context(ExitStack())
        self.page = context.new_page()
        stack.callback(self.page.close)  # first, or it would see its server go
        self.site = self.store = None
        self.faults, self.requests, self._allowed = [], [], []
        context.on("request", self._requested)
        stack.callback(context.remove_listener, "request", self._requested)
        self.page.on("console", lambda message: message.type == "error" and self.faults.append(message.text))
        self.page.on("pageerror", lambda error: self.faults.append(f"uncaught: {error.stack or error}"))
        self.page.on("dialog", lambda dialog: (self.faults.append(f"dialog: {dialog.message}"), dialog.dismiss()))

    def serve(self, store_path):
        from unspool.server.local import serving

        self.store = store_path
        self.site = self._servers.enter_context(serving(store_path))
        return self

    def open(self, place="runs"):
        """Go to a place such as `runs/ID/steps/3?tab=raw`, with the token."""
        self.page.goto(f"{self.site.url}/#/{place}{'&' if '?' in place else '?'}token={self.site.token}")
        return self.page

    def allow_status(self, status):
        """Chromium logs an error for every refused request, including those that a test is about."""
        self._allowed.append(f"Failed to load resource: the server responded with a status of {status}")

    def unexpected(self):
        return [fault for fault in self.faults if not fault.startswith(tuple(self._allowed))]

    def check(self):
        """Fail for what went wrong, and start afresh."""
        # What the page logged last is delivered with the answer.
        self.page.evaluate("location.protocol === 'about:' || localStorage.clear()")
        unexpected = self.unexpected()
        for each in (self.faults, self.requests, self._allowed):
            each.clear()
        assert unexpected == []

    def _requested(self, request):
        self.requests.append(request.url)
        address = urlsplit(request.url)
        if address.scheme not in ("blob", "data", "file") and address.hostname != "127.0.0.1":
            self.faults.append(f"a request off loopback: {request.url}")


@pytest.fixture
def tab():
    with chromium() as context, ExitStack() as stack:
        opened = Tab(context, stack)
        yield opened
        opened.check()


@pytest.fixture(scope="session")
def shared_tab(tmp_path_factory):
    stack = ExitStack()
    with chromium() as context:
        opened = Tab(context, stack).serve(tmp_path_factory.mktemp("store"))
    yield opened
    with chromium():
        stack.close()


@pytest.fixture
def stage(shared_tab):
    """Its store is emptied after each test."""
    with chromium():
        shared_tab.requests.clear()  # those of other tabs
        yield shared_tab
        shared_tab.open("nowhere").get_by_text("There is no such page").wait_for()
        for run in shared_tab.store.glob("runs/*"):
            run.unlink()
        for folder in ("notes", "results"):
            shutil.rmtree(shared_tab.store / folder, ignore_errors=True)
        shared_tab.check()
