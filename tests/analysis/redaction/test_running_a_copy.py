import json

import pytest

from support.personal import found_in

AGENT = """
import os
from kit import ask
ADMIN = "admin.person@planted.test"
customer = {"first_name": os.environ["FIRST_NAME"], "email": os.environ["CUSTOMER"]}
ask(f"Greet {customer['first_name']} at {customer['email']}")
print(customer)
"""
PLANTED = ["Quenneville", "zoe.q@planted.test", "admin.person@planted.test"]


@pytest.fixture
def recorded(world):
    world.env |= {"FIRST_NAME": PLANTED[0], "CUSTOMER": PLANTED[1]}
    world.record(AGENT)
    return world


def test_variables_have_the_pseudonyms_that_the_steps_have(recorded):
    inspected = recorded.unspool("inspect", "first", "--step", "1", "--json", "--redact")
    watched = recorded.unspool("watch", "first", "customer['email'], ADMIN", "--json", "--redact")
    assert (inspected.returncode, watched.returncode) == (0, 0), inspected.stderr + watched.stderr
    assert found_in((inspected.stdout + watched.stdout).encode(), PLANTED) == []
    (row,) = json.loads(watched.stdout)
    address = row["value"].split("'")[1]
    assert row["value"].count("@redacted.example") == 2
    assert address in json.dumps(json.loads(inspected.stdout)["context"])


def test_a_redacted_case_passes_and_holds_no_personal_data(recorded):
    promoted = recorded.unspool("promote", "first", "--redact", "--json")
    case = json.loads(promoted.stdout)
    assert (case["replaced"], case["warnings"], case["personal_data"]) == ({"email": 2, "name": 1}, [], [])
    for path in (recorded.project / "tests/cases/first").iterdir():
        assert found_in(path.read_bytes(), PLANTED) == []
    assert recorded.unspool("test").returncode == 0


def test_promote_warns_where_the_code_holds_a_replaced_value(world):
    world.record('from kit import ask\nask("Complaints go to help@shop.test")')
    assert "fails at step 1 with today's code; a redacted run" in world.unspool("promote", "first", "--redact").stderr
    world.write('[redaction]\nallow = ["*@shop.test"]', "unspool.toml")
    assert "warning" not in world.unspool("promote", "first", "--redact", "--replace").stderr


SERVICE = """
import io, json, kit, unspool

def answer(environ, start_response):
    address = json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))["email"]
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [kit.ask(f"Greet {address}").encode(), b" ", address[:5].encode(), address[5:].encode()]

app = unspool.Middleware(answer)

if __name__ == "__main__":
    body = input().encode()
    request = {"REQUEST_METHOD": "POST", "PATH_INFO": "/", "CONTENT_LENGTH": str(len(body))}
    reply = app(request | {"wsgi.input": io.BytesIO(body)}, lambda *_: None)
    print(list(reply))
    reply.close()
"""


def test_a_redacted_request_to_a_service_replays(world):
    world.write(SERVICE)
    assert PLANTED[1][5:] in world.run(stdin=json.dumps({"email": PLANTED[1]})).stdout
    world.unspool("export", "latest", "-o", "redacted.spool", "--redact")
    assert found_in((world.project / "redacted.spool").read_bytes(), PLANTED[1:2]) == []
    verdict = world.verdict(run="redacted.spool")
    assert (verdict["result"], "@redacted.example" in verdict["output"]) == ("identical", True), verdict
