from html.parser import HTMLParser

from builders import chat_answer, fork_of, recording, support_run
from support.audits import parts_of, report_of
from unspool.exchange.audit.api import packet_of
from unspool.exchange.audit.report import MAX_VALUE


def packet(run, pair):
    return packet_of(run.id, key=pair.private, store=run.path.parent.parent).data


def picked(rows, *names):
    return [tuple(row.get(name) for name in names) for row in rows]


def test_who_did_what_and_why(pair, tmp_path):
    with recording(tmp_path / "store") as run:
        run.flag("cap", 100)
        run.converse([("get_order", {"id": 7}, {"total": 48}), ("send_email", {"to": "x"}, "sent")], temperature=0.2)
        run.annotate("escalation", "tier 2", by="duty-manager")
        run.add("escape", what="a raw socket", advice="Use a tool.")
        run.add("output", target="file:receipt.txt", body=b"48")
    report = report_of(packet(run, pair))
    assert picked(report["messages"], "step", "role", "text") == [(1, "user", "Help me.")]
    assert picked(report["models"], "steps", "answered_by", "parameters", "system_prompt") == [
        ([1, 3, 5], "small-2026-01", {"temperature": 0.2}, "Be brief.")
    ]
    assert picked(report["tools"], "step", "chosen_at_step", "arguments", "result", "time") == [
        (2, 1, {"id": 7}, {"total": 48}, "2026-03-01T12:00:00.500+00:00"),
        (4, 3, {"to": "x"}, "sent", "2026-03-01T12:00:01.250+00:00"),
    ]
    assert picked(report["side_effects"], "name", "known_by") == [
        ("send_email", "its name only"),
        ("receipt.txt", "a file's writes"),
    ]
    assert picked(report["decisions"], "step", "kind") == [(1, "tool"), (3, "tool"), (5, "answer"), (5, "escalation")]
    assert picked(report["approvals"], "kind", "details") == [("escalation", {"by": "duty-manager"})]
    assert {("model", "small"), ("setting", "cap")} <= set(picked(report["lineage"], "sort", "name"))
    assert (report["inputs"]["flags"], report["outputs"]["last_answer"]) == ({"cap": 100}, "Done.")
    assert picked(report["not_captured"], "what") == [("a raw socket",)]


def test_ancestry_goes_back_as_far_as_the_store_does(pair, tmp_path):
    first = support_run(tmp_path / "store")
    second = support_run(tmp_path / "store", fork=fork_of(first, 2, "system prompt"))
    third = support_run(tmp_path / "store", fork=fork_of(second, 3, "model"))
    first.path.unlink()
    assert picked(report_of(packet(third, pair))["ancestry"], "parent", "forked_at", "changes", "parent_is") == [
        (second.id, 3, ["model"], "in the store"),
        (first.id, 2, ["system prompt"], "not in the store"),
    ]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.markup, self.text = set(), ""
        self.feed(source.decode())

    def handle_starttag(self, tag, attrs):
        self.markup |= {tag, *((name, value) for name, value in attrs)}

    def handle_data(self, data):
        self.text += data


def test_recorded_text_stays_text(pair, tmp_path):
    def page_with(text):
        with recording(tmp_path / "store", name=text, tags={text: text}) as run:
            run.converse([(text, {text: text}, text)], answer=text, system=text, prompt=text)
            run.annotate("grant", text, **{text: text})
        return Page(parts_of(packet(run, pair))["report.html"])

    attack = "</title></td><script>alert(1)</script><img src=x onerror='y'>\u202e"
    page = page_with(attack)
    assert page.markup == page_with("plain words").markup
    assert "script" not in page.markup
    assert attack.replace("\u202e", "\\u202e") in page.text


def test_odd_values_and_long_ones(pair, tmp_path):
    with recording(tmp_path / "store") as run:
        run.model(chat_answer("x" * (MAX_VALUE + 5)), prompt="half \ud83d")
        run.call("divide", {"by": 0}, {"$": "float", "value": "nan"})
    data = packet(run, pair)
    assert report_of(data)["outputs"]["last_answer"].endswith("x… [5 more characters are in the run]")
    assert b" NaN" not in parts_of(data)["report.json"]
    assert "half \\ud83d" in Page(parts_of(data)["report.html"]).text
