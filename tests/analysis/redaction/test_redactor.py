import base64
import json
import re
from datetime import date
from ipaddress import ip_address
from urllib.parse import quote, quote_plus
from uuid import UUID

import pytest

from support.personal import SECRET
from unspool.analysis.redaction.pseudonyms import Pseudonyms
from unspool.analysis.redaction.redactor import KEY_VARIABLE, Redactor, project_redactor
from unspool.archives.backend import Viewer
from unspool.archives.folder import FolderArchive
from unspool.model.errors import UnspoolError
from unspool.store.folder import Store

SENTENCE = 'Ask "zoë.q@planted.test", or\ncall +44 20 7946 0958 (card 4111 1111 1111 1111).'


def redacted(value, **settings):
    return Redactor(SECRET, settings).value(value)


@pytest.mark.parametrize(
    "encode",
    [
        json.dumps,
        lambda text: json.dumps({"a": json.dumps([json.dumps(text)])}),
        lambda text: f"the log says {text.encode()!r} and {json.dumps(text)}",
        lambda text: f"https://shop.test/?q={quote(text, safe='')}&again={quote_plus(text)}",
        lambda text: quote(quote(text)),
        lambda text: text.encode("ascii", "xmlcharrefreplace").decode().replace("@", "&#x40;"),
        lambda text: base64.b64encode(text.encode()).decode(),
        lambda text: "/users/" + base64.b64encode(json.dumps({"to": text}).encode()).decode(),
        lambda text: "Subject: x\r\n\r\n" + base64.encodebytes(text.encode() * 3).decode(),
        lambda text: text.encode().hex(),
    ],
)
def test_encoding_and_redacting_commute(encode):
    """So a program that encodes a pseudonym makes the request that the copy holds."""
    plain = redacted(SENTENCE)
    assert not re.search("zo|planted|7946|1111", plain)
    assert redacted(encode(SENTENCE)) == encode(plain)


def test_a_pseudonym_is_of_the_same_kind():
    given = {"card": 4111111111111111, "iban": "GB82 WEST 1234 5698 7654 32", "ip": "203.0.113.9", "dob": "1984-02-29"}
    given |= {"mail": "zoe@planted.test", "own": {"id": "550e8400-e29b-41d4-a716-446655440000", "age": 41, "at": 1.25}}
    made = redacted(given, paths=["$.own"])
    assert all(made[key] != given[key] for key in given)
    assert all(made["own"][key] != given["own"][key] for key in given["own"])
    digits = [int(each) for each in str(made["card"])][::-1]
    assert (type(made["card"]), len(digits)) == (int, 16)
    assert (sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])) % 10 == 0
    iban = made["iban"].replace(" ", "")
    assert int("".join(str(int(each, 36)) for each in iban[4:] + iban[:4])) % 97 == 1
    assert ip_address(made["ip"]).is_reserved
    assert date.fromisoformat(made["dob"])
    assert re.fullmatch(r"[a-z.]+@redacted\.example", made["mail"])
    assert UUID(made["own"]["id"])
    assert (type(made["own"]["age"]), type(made["own"]["at"])) == (int, float)


def test_no_number_stays_or_collides():
    pseudonyms, numbers = Pseudonyms(SECRET), [*map(str, range(400)), *(f"0{each}" for each in range(100))]
    made = [pseudonyms.of("path", each) for each in numbers]
    assert len(set(made)) == len(numbers)
    assert all(len(new) == len(old) and new != old for old, new in zip(numbers, made, strict=True))


def test_a_pseudonym_depends_on_the_secret_and_not_on_the_layout():
    assert redacted(SENTENCE) == redacted(SENTENCE) != Redactor(b"another secret, as long").text(SENTENCE)
    home, abroad, card, spaced = redacted(["020 7946 0958", "+442079460958", "4111111111111111", "4111 1111 1111 1111"])
    assert (home.replace(" ", "")[1:], card) == (abroad[3:], spaced.replace(" ", ""))


def test_a_token_is_replaced_and_a_placeholder_is_not():
    token, placeholder = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6", "sk-redacted1234xxxxxxxxxxxxxxxx"
    made = redacted([token, placeholder])
    assert (made[0][:12], len(made[0]), made[1]) == ("ghp_redacted", len(token), placeholder)


def test_what_is_learned_from_a_field_is_replaced_in_prose():
    redactor = Redactor(SECRET, {"paths": ["$.customer.name", "age"]})
    made = redactor.value(
        {"customer": {"name": "Will O'Hara", "age": 41, "surname": "张伟"}, "name": "Lamp", "size": 41}
    )
    first = made["customer"]["name"].split()[0]
    assert (made["name"], made["size"]) == ("Lamp", 41)
    assert redactor.text("Will will see Willow, WILL; age=41 of 41") == (
        f"{first} will see Willow, {first.upper()}; age={made['customer']['age']} of 41"
    )
    assert redactor.text("我是张伟。") == f"我是{made['customer']['surname']}。"
    assert redactor.value(made) == made


def test_a_handle_made_of_a_name_is_replaced():
    made = redacted([{"first_name": "Zoe", "last_name": "Mark"}, "zoe_mark_12, mark_as_read"])
    assert made[1] == "{first_name}_{last_name}_12, mark_as_read".format(**made[0]).lower()


def test_a_long_request_is_redacted_as_its_parts_are():
    messages = [{"role": "user", "content": f"{SENTENCE} {'so ' * 300}", "by": f"K-{number}77"} for number in range(3)]
    request = {"user": SENTENCE, "messages": messages, "metadata": {"last_name": "Quenneville"}}
    expected = {key: redacted(value) for key, value in request.items()}
    expected["messages"][1]["by"] = redacted({"by": "K-177"}, paths=["by"])["by"]
    assert redacted(request, paths=["$.messages[1].by"]) == expected


def test_the_rows_of_a_file_do_not_run_into_one_another():
    rows = [{"text": "Write to zoe@planted.test"}, {"text": "Thanks"}]
    assert redacted("\n".join(map(json.dumps, rows))) == "\n".join(map(json.dumps, redacted(rows)))


@pytest.mark.parametrize(
    "given",
    [
        'Context: {"rows": [{"id": "K-77"}]} and so on',
        "{'lastName': 'Quenneville'}",
        "https://shop.test/?last_name=Quenneville",
        "level=info last_name=Quenneville paid=1",
        "Customer\n- **Last name:** Quenneville\n",
        "<c:lastName>Quenneville</c:lastName>",
        {"street": "12 Quenneville Street"},
        {"address": {"line1": "12 Quenneville Road"}},
        {"columns": ["id", "last_name"], "rows": [[1, "Quenneville"]]},
        {"$": "object", "type": "shop:Page", "state": {"rows": [{"id": "K-77"}]}},
        {"$": "bytes", "value": '{"last_name": "Quenneville"}'.encode("utf-16").decode("latin-1")},
        [{"last_name": "Quenneville"}, ["Dear Quen", "nevi", "lle, hello"]],
    ],
)
def test_fields_are_found_however_they_are_written(given):
    assert not re.search("K-77|Quen|nevi", json.dumps(redacted(given, paths=["$.rows[*].id"])).replace("\\u0000", ""))


def test_labels_and_schemas_are_left():
    schema = {"parameters": {"properties": {"member": {"type": "string", "description": "Their number"}}}}
    given = [schema, {"first_name": "First name", "dob": "YYYY-MM-DD", "last_name": "{last}", "phone": None}]
    given += [{"street": "Billing street", "phone": {"added": "2026-03-01"}}, "last_name: Text\nf(last_name=Text)"]
    assert redacted(given, paths=["member"]) == given


def test_a_number_has_one_pseudonym_however_it_is_written():
    phone, iban = redacted(["202-555-0143", "DE89370400440532013000"])
    assert redacted(["202\u2011555\u20110143", "de89370400440532013000"]) == [phone, iban.lower()]
    assert redacted({"phones": {"home": "2025550143"}}) == {"phones": {"home": phone.replace("-", "")}}
    assert redacted("User(phone=2025550143)") == f"User(phone={phone.replace('-', '')})"


def test_the_mirror_of_a_servers_archive_has_its_pseudonyms(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    archive = FolderArchive(Store(tmp_path / "kept"), Viewer(name="ann"))
    assert project_redactor(Store(tmp_path / "mirror", archive)).text(SENTENCE) == archive.redactor().text(SENTENCE)


def test_patterns_the_allow_list_and_switches():
    given = "account 99120 of help@shop.test at 203.0.113.9, again 99120"
    settings = {"patterns": {"account": r"account (?P<value>\d+)"}, "allow": ["*@SHOP.test"], "off": ["host-address"]}
    assert re.fullmatch(
        r"account (?!99120)(\d{5}) of help@shop.test at 203.0.113.9, again \1", redacted(given, **settings)
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"path": []}, "did you mean 'paths'"),
        ({"paths": ["$.a["]}, "not a path"),
        ({"paths": [1]}, "put each in quotes"),
        ({"patterns": {"id": "("}}, "not a regular expression"),
        ({"patterns": {"id": "a*"}}, "matches an empty text"),
        ({"off": ["emails"]}, "did you mean 'email'"),
        ({"names_model": "no_such_model"}, "extra `names`|spacy download"),
    ],
)
def test_a_slip_in_the_settings_is_named(settings, words):
    with pytest.raises(UnspoolError, match=words):
        Redactor(SECRET, settings)


def test_stores_agree_only_through_the_variable(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    one, again, other = (project_redactor(Store(name)).text(SENTENCE) for name in ("one", "one", "other"))
    assert one == again != other
    key = tmp_path / "one/redaction/key"
    assert key.stat().st_mode & 0o777 == 0o600
    monkeypatch.setenv(KEY_VARIABLE, key.read_text())
    assert project_redactor(Store("other")).text(SENTENCE) == one
    monkeypatch.setenv(KEY_VARIABLE, "short")
    with pytest.raises(UnspoolError, match="openssl rand"):
        project_redactor(Store("one"))


def test_presidio_finds_a_name_in_free_text():
    pytest.importorskip("presidio_analyzer")  # too large for CI
    pytest.importorskip("en_core_web_sm")  # too large for CI
    given = "Hello, my name is Margaret Thompson and I fly to Boston. Thanks, Margaret"
    assert redacted(given) == given
    made = redacted(given, names_model="en_core_web_sm")
    assert re.fullmatch(r"Hello, my name is (?!Marg)(\w+) (?!Thom)\w+ and I fly to Boston. Thanks, \1", made)
