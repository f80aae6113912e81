"""How soon the web debugger shows a run of 10,000 steps with 5 MB images, beside one of 10 steps.

The API is timed from a server that has not seen the run. The page is timed too where Playwright and `chromium` are
installed, again with a new server.
"""

import argparse
import base64
import json
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import contextmanager
from importlib.util import find_spec
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from stores import as_recorded, conversation, write_run

IMAGE_EVERY = 500  # turns; each image is resent ten times

MARKS = {"first screen": ".sheet .turn", "the image shown": ".sheet .gallery img"}
WHEN = """async (selector) => {
    while (!document.querySelector(selector)) await new Promise(requestAnimationFrame);
    return performance.now();
}"""
# The pause is a reader's: the page does not fetch steps that are hurried past.
STEP_ON = """async () => {
    await new Promise((done) => setTimeout(done, 150));
    const sheet = document.querySelector(".sheet"), old = sheet.lastElementChild, began = performance.now();
    const key = new KeyboardEvent("keydown", {key: "ArrowRight", bubbles: true});
    document.querySelector(".step-list").dispatchEvent(key);
    do await new Promise(requestAnimationFrame);
    while (sheet.lastElementChild === old || sheet.ariaBusy === "true");
    return performance.now() - began;
}"""


def noise_png(chance, side=1291):
    """About 5 MB, which no compression shrinks."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + chance.randbytes(3 * side) for _ in range(side))
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(rows, 0)) + chunk(b"IEND", b"")


def images(turn, chance):
    if turn % IMAGE_EVERY:
        return []
    url = "data:image/png;base64," + base64.b64encode(noise_png(chance)).decode()
    return [{"type": "image_url", "image_url": {"url": url}}]


@contextmanager
def server(store, *run):
    command = [sys.executable, "-m", "unspool", "ui", *run, "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env={"UNSPOOL_STORE": store}, text=True, **pipes) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


@contextmanager
def chromium():
    if not (find_spec("playwright") and (program := shutil.which("chromium"))):
        yield None
        return
    from playwright.sync_api import sync_playwright

    flags = ["--disable-gpu", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=flags) as browser:
        warm_up = browser.new_page()  # the browser's own start is not what is measured
        warm_up.set_content("<p>Ready.</p>")
        warm_up.close()
        yield browser


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def time_api(link, run_id, steps):
    opener, headers = build_opener(ProxyHandler({})), {"Authorization": f"Bearer {link.rpartition('=')[2]}"}

    def get(path):
        with opener.open(Request(f"http://{urlsplit(link).netloc}{path}", headers=headers)) as answer:
            return answer.read()

    get("/healthz")
    run, late = f"/api/v1/runs/{run_id}", steps * 3 // 4 | 1
    paths = {"heading": "", "first 100 rows": "/steps", "step 1, which has an image": "/steps/1"}
    paths |= {"a late step": f"/steps/{late}", "the next model call": f"/steps/{min(late + 2, steps - 1)}"}
    paths |= {"the whole timeline": "/timeline", "the report": "/report"}
    times = {name: timed(lambda path=path: get(run + path)) for name, path in paths.items()}
    image = json.loads(get(f"{run}/steps/1"))["images"][0]["id"]
    return times | {"the image": timed(lambda: get(f"{run}/steps/1/images/{image}"))}


def time_page(browser, store, run_id, steps):
    """From the link's being opened, in a server that has only just started."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    with server(store, run_id) as link:
        page.goto(link, wait_until="commit")
        times = {f"page: {name}": page.evaluate(WHEN, selector) / 1000 for name, selector in MARKS.items()}
        moves = [page.evaluate(STEP_ON) / 1000 for _ in range(min(steps - 1, 40))]
        page.close()
    return times | {"page: a step on, median": statistics.median(moves), "page: a step on, worst": max(moves)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    columns = {}
    with tempfile.TemporaryDirectory() as store, chromium() as browser:
        for steps in (10, parser.parse_args().steps):
            run_id, size = write_run(store, f"{steps}-steps", as_recorded(conversation(steps, images)))
            with server(store) as link:
                times = time_api(link, run_id, steps)
            times |= time_page(browser, store, run_id, steps) if browser else {}
            columns[f"{steps:,} steps, {size / 1e6:.0f} MB"] = times
    print(f"{'milliseconds':40}" + "".join(f"{name:>24}" for name in columns))
    for name in times:
        print(f"{name:40}" + "".join(f"{each[name] * 1000:24.0f}" for each in columns.values()))


if __name__ == "__main__":
    main()
