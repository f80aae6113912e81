"""A real agent is given personal data by every way there is. No redacted export or view may hold any."""

import base64
import gzip
import json
import sqlite3
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from builders import run_command, sse
from support.personal import email, found_in
from support.world import World

pytestmark = pytest.mark.needs("openai", "httpx")

SHAPED = {
    "card": "4111 1111 1111 1111",
    "card_number": 378282246310005,
    "phone": "+44 20 7946 0958",
    "iban": "DE89370400440532013000",
    "ssn_text": "123-45-6789",
    "seen_from": "203.0.113.9",
}
CUSTOMER = {"first_name": "Zoë", "last_name": "Quenneville", "dob": "1984-02-29", "member": "K-99-ALPHA"} | SHAPED
CHANNELS = (
    "argv env tag later runname source committed patch csv wide picture row deleted indexed child gzip header wrapped "
    "delta argument tool stdin"
)
PLANTED = [*map(email, CHANNELS.split()), *map(str, CUSTOMER.values()), "ticket-48151"]

AGENT = f'''
import base64, json, os, sqlite3, subprocess, sys
import httpx, openai
from contacts import OWNER

SHOP, seen = os.environ["SHOP"], []
WRITTEN_HERE = "{email("source")}"

def look_up(address):
    seen.append(address)
    return {{"note": subprocess.check_output(["cat", "tool.txt"], text=True), "address": address}}

customer = httpx.get(SHOP + "/customer", params={{"by": sys.argv[1], "note": "for " + os.environ["OPERATOR"]}})
person = customer.json()
wrapped = base64.b64decode(person["wrapped"]).decode()
with sqlite3.connect("shop.db") as database:
    rows = database.execute("SELECT * FROM people").fetchall()
    database.execute("INSERT INTO people VALUES (?, ?)", (person["email"], person["last_name"]))
files = [open("people.csv", encoding="latin-1").read(), open("wide.txt", encoding="utf-16").read()]
picture = open("scan.png", "rb").read()
child = subprocess.run(["cat", "child.txt"], capture_output=True, text=True).stdout
httpx.post(SHOP + "/form", data={{"phone": person["phone"], "who": "Dear Ms " + person["first_name"]}})
httpx.post(SHOP + "/upload", files={{"list": ("people.csv", files[0].encode()), "scan": ("scan.png", picture)}})
facts = [person, wrapped, customer.headers["x-owner"], rows, files, child, input(), OWNER, WRITTEN_HERE]
image = {{"url": "data:image/png;base64," + base64.b64encode(picture).decode()}}
parts = [{{"type": "text", "text": json.dumps(facts)}}, {{"type": "image_url", "image_url": image}}]
messages, said, arguments = [{{"role": "user", "content": parts}}], "", ""
tools = [{{"type": "function", "function": {{"name": "look_up", "parameters": {{"properties": {{"address": {{}}}}}}}}}}]
client = openai.OpenAI(base_url=SHOP)
for chunk in client.chat.completions.create(model="tiny", messages=messages, tools=tools, stream=True):
    delta = chunk.choices[0].delta
    said += delta.content or ""
    arguments += delta.tool_calls[0].function.arguments if delta.tool_calls else ""
    print(delta.content or "", end="", flush=True)
result = look_up(**json.loads(arguments))
messages += [{{"role": "assistant", "content": said}}, {{"role": "user", "content": repr(result)}}]
print(client.chat.completions.create(model="tiny", messages=messages).choices[0].message.content, seen)
with open("report.txt", "w") as report:
    report.write(f"{{person}} {{result}}")
raise LookupError(f"no order for {{person['first_name']}}, {{person['card']}}")
'''


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        wrapped = base64.b64encode(f"from {email('wrapped')}".encode()).decode()
        person = CUSTOMER | {"email": email("gzip"), "wrapped": wrapped, "about": "see ticket-48151"}
        headers = {"Content-Encoding": "gzip", "X-Owner": email("header")}
        self.answer(gzip.compress(json.dumps(person).encode()), headers)

    def do_POST(self):
        if b'"stream":true' not in self.rfile.read(int(self.headers["Content-Length"])).replace(b" ", b""):
            answer = {"choices": [{"index": 0, "message": {"role": "assistant", "content": "Bye, Zoë."}}]}
            return self.answer(json.dumps(answer, ensure_ascii=False).encode(), {"Content-Type": "application/json"})
        text, arguments = f"Zoë, I wrote to {email('delta')}.\n", json.dumps({"address": email("argument")})
        deltas = [{"content": text[at : at + 2]} for at in range(0, len(text), 2)]
        calls = ({"index": 0, "function": {"arguments": arguments[at : at + 5]}} for at in range(0, len(arguments), 5))
        deltas += [{"tool_calls": [call]} for call in calls]
        stream = sse(*({"choices": [{"index": 0, "delta": delta}]} for delta in deltas), "[DONE]")
        return self.answer(stream, {"Content-Type": "text/event-stream"})

    def answer(self, body, headers):
        self.send_response(200)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        for at in range(0, len(body), 37):
            self.wfile.write(body[at : at + 37])

    def log_message(self, *_):
        pass


def furnish(world):
    folder = world.project
    world.write("[redaction]\npaths = [\"$..member\"]\npatterns = { ticket = 'ticket-\\d+' }\n", "unspool.toml")
    world.write(f'OWNER = "{email("committed")}"\n', "contacts.py")
    world.write("nobody\n", "notes.txt")
    world.commit()
    world.write(email("patch"), "notes.txt")
    world.write(email("child"), "child.txt")
    world.write(email("tool"), "tool.txt")
    (folder / "people.csv").write_bytes(f"name,mail\r\nZoë,{email('csv')}\r\n".encode("latin-1"))
    (folder / "wide.txt").write_text(email("wide"), encoding="utf-16")
    (folder / "scan.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) + email("picture").encode())
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        database.executescript(
            f"""PRAGMA secure_delete = OFF;
            CREATE TABLE people (mail TEXT UNIQUE, last_name); CREATE TABLE unread (mail PRIMARY KEY) WITHOUT ROWID;
            INSERT INTO people VALUES ('{email("deleted")}', 'Other'), ('{email("row")}', 'Quenneville');
            INSERT INTO unread VALUES ('{email("indexed")}'); DELETE FROM people WHERE rowid = 1;"""
        )


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("planted"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as shop:
        threading.Thread(target=shop.serve_forever, args=(0.01,), daemon=True).start()
        world.env |= {"SHOP": f"http://127.0.0.1:{shop.server_port}", "OPERATOR": email("env")}
        furnish(world)
        world.write(AGENT)
        marks = ("--name", email("runname"), "--tag", f"user={email('tag')}")
        done = world.unspool("record", *marks, "--", sys.executable, "agent.py", email("argv"), stdin=email("stdin"))
        shop.shutdown()
    assert "LookupError: no order for Zoë" in done.stderr
    assert run_command(world.store, "tag", "latest", f"by=Quenneville {email('later')}").status == 0
    yield world
    world.close()


@pytest.fixture
def command(planted, monkeypatch):
    monkeypatch.chdir(planted.project)

    def run(*arguments):
        result = run_command(planted.store, *arguments)
        assert result.status == 0, result.err
        return result.raw

    return run


def test_the_search_finds_every_value_in_a_plain_bundle(command):
    assert found_in(command("export", "latest", "-o", "-", "--format", "spool"), PLANTED) == PLANTED


@pytest.mark.parametrize("kind", ["spool", "json", "md", "html", "otlp-json", "otlp-protobuf"])
def test_a_redacted_export_holds_none(command, kind):
    export = ("export", "latest", "-o", "-", "--format", kind)
    assert email("delta") in found_in(command(*export), PLANTED)
    redacted = command(*export, "--redact")
    assert found_in(redacted, [*PLANTED, "planted.test", "@redacted.example"]) == ["@redacted.example"]


@pytest.mark.parametrize(
    "view",
    [
        ("runs", "--json"),
        ("show", "latest"),
        ("show", "latest", "--json", "--readings", "--decisions"),
        ("show", "latest", "--step", "1", "--raw"),
        ("diff", "latest", "latest", "--json"),
    ],
)
def test_a_redacted_view_holds_none(command, view):
    assert found_in(command(*view), PLANTED)
    assert found_in(command(*view, "--redact"), PLANTED) == []


def test_a_redacted_bundle_replays_exactly(planted, command):
    command("export", "latest", "-o", bundle := planted.root / "redacted.spool", "--redact")
    verdict = planted.verdict("--recorded-code", run=str(bundle))
    assert verdict["result"] == "identical", verdict
    assert verdict["output"].count("@redacted.example") == 2
