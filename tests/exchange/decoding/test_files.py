import gzip
import io
import json
import tracemalloc

import pytest
import yaml

from support.imports import Desk, incident
from unspool.exchange.decoding import limits
from unspool.exchange.decoding.files import decode
from unspool.formats.traces.reader import Fault

RECORDS = [incident("a"), incident("b")]
LINES = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in RECORDS)
PRETTY = json.dumps(RECORDS, indent=2, ensure_ascii=False)

SAVED = {
    "mark": PRETTY.encode("utf-8-sig"),
    "utf-16": LINES.encode("utf-16"),
    "utf-16 with no mark": PRETTY.encode("utf-16-be"),
    "crlf and blank lines": ("\n\n" + LINES.replace("\n", "\r\n \r\n")).encode(),
    "cr": LINES.replace("\n", "\r").encode(),
    "gzip": gzip.compress(LINES.encode("utf-16")),
    "gzip members": b"".join(gzip.compress(line.encode("utf-8-sig")) for line in LINES.splitlines(True)),
    "sorted keys and whole numbers": json.dumps(RECORDS, sort_keys=True).replace("2.0", "2").encode(),
    "pretty values in a row": "".join(json.dumps(each, indent=1) for each in RECORDS).encode(),
    "no indent": json.dumps(RECORDS, indent=0).encode(),
    "an item to a line": ("[\n" + ",\n".join(LINES.splitlines()) + "\n]").encode(),
    "items after the bracket": ("[" + ",\n".join(LINES.splitlines()) + "]").encode(),
    "a page": ('{"page": 1, "data": [\n' + ",\n".join(LINES.splitlines()) + "\n]}").encode(),
    "by id": json.dumps(dict(zip("ab", RECORDS, strict=True))).encode(),
    "yaml": yaml.safe_dump(RECORDS).encode(),
    "yaml documents": yaml.safe_dump_all(RECORDS).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_was_saved_it_is_the_same_run(tmp_path, way):
    desk = Desk(tmp_path)
    first, again = desk.take(RECORDS), desk.take(SAVED[way])
    assert (again.runs, again.already_there, again.refused) == (first.runs, first.runs, [])


@pytest.mark.parametrize(
    ("content", "runs", "place", "cause"),
    [
        (LINES + '{"trace_id": \n' + json.dumps(incident("c")), 3, "line 3, column 13", "cut short"),
        ('{"trace_id": "x", "inp\n' + LINES, 2, "line 1, column 19", "cut short"),
        ("starting export\n" + LINES, 2, "line 1, column 1", "not JSON"),
        (LINES + '{"colour": "red"}\n', 2, "line 3", "no format"),
        (LINES + "[" * 200_000 + "\n", 2, "line 3", "100 levels"),
        (LINES + '{"steps": ' + "9" * 5000 + "}", 2, "line 3", "number too long"),
        (LINES.encode().replace("ë".encode(), b"\xeb", 1), 1, "line 1, column 55", "not UTF-8"),
        (PRETTY[:-40], 1, "line 41, column 21", "cut short"),
        (gzip.compress(LINES.encode())[:-6], 2, "", "gzip data"),
        ([RECORDS[0], 7, RECORDS[1]], 2, "item 2", "no format"),
        ([RECORDS[0], incident(input=json.loads("[" * 120 + "]" * 120))], 1, "item 2", "100 levels"),
        ([incident(steps=[{"args": {}}]), *RECORDS], 2, "item 1, step 1", "names no `tool`"),
        ({"a": RECORDS[0], "b": {"input": "Hi."}}, 1, "`b`", "no format"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_bad_record_is_placed_and_costs_no_other(tmp_path, content, runs, place, cause):
    done = Desk(tmp_path).take(content)
    (refusal,) = done.refused
    assert (len(done.runs), refusal.file, refusal.place) == (runs, str(tmp_path / "trace.json"), place)
    assert cause in refusal.cause


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}x]\n" for n in range(12))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "empty"),
        ("[]", "holds no trace"),
        (f"```json\n{PRETTY}\n```", "line 1: a comment or a code fence"),
        ("Dear diary", "no format"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "no format"),
        (b"PK\3\4\x14\0", "zip archive"),
        (LINES.encode("utf-16")[:101], "UTF-16"),
        (LAUGHS, "aliases expand"),
        ("a: &a [*a]", "to itself"),
        ("a: " + "[" * 100_000, "100 levels"),
        ("a: !!int x", "not the int"),
        ("a: b\n c: d", "line 2"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_refusals(tmp_path, content, cause):
    assert cause in Desk(tmp_path).refusal(content)


def test_a_yaml_tag_runs_nothing(tmp_path):
    made = tmp_path / "made"
    said = Desk(tmp_path).refusal(f"version: 1\ninteractions: !!python/object/apply:os.mkdir ['{made}']")
    assert "line 2: the tag !!python/object/apply:os.mkdir" in said
    assert not made.exists()


@pytest.mark.parametrize(
    ("start", "filler", "packed", "cause"),
    [
        (b"[", b" ", True, "inflates"),
        (b"", b"\n", True, "blank lines"),
        (b'["', b"x", False, "over the limit of 2 MiB"),
        (b"[\n", b"1,\n", False, "over the limit of 2 MiB"),
        (b"", b"\1", False, "over the limit of 2 MiB"),
        (b"a: ", b"x", False, "over the limit of 2 MiB"),
    ],
)
def test_past_a_limit_little_is_read_or_held(monkeypatch, start, filler, packed, cause):
    for name in ("MAX_DOCUMENT", "MAX_YAML"):
        monkeypatch.setattr(limits, name, 2 << 20)
    monkeypatch.setattr(limits, "MAX_BLANK_LINES", 1000)
    monkeypatch.setattr(limits, "RATIO_GRACE", 1 << 18)
    monkeypatch.setattr(limits, "MAX_RATIO", 10)  # since Python 3.12, gzip reads 128 KB ahead
    data = gzip.compress(start) + gzip.compress(filler * (1 << 20)) * 500 if packed else start + filler * (12 << 20)
    file = io.BytesIO(data)
    tracemalloc.start()
    try:
        (fault,) = decode(file, [])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert isinstance(fault, Fault)
    assert cause in fault.cause
    assert peak < 10 << 20
    assert file.tell() < len(data) / 2


def test_too_many_values_are_refused_unparsed(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "MAX_VALUES", 1000)
    assert "1,000 values" in Desk(tmp_path).refusal([[]] * 600)
