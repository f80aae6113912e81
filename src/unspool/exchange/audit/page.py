"""The report as one HTML page. It has no script and no link to outside, and all recorded text goes through `_text`."""

from __future__ import annotations

import html
import json
from collections.abc import Mapping
from typing import Any

from unspool.model.inert import inert

# Each section's title, and what to say where it is empty.
_SECTIONS = {
    "packet": ("This packet", ""),
    "run": ("The run", ""),
    "replay": ("Replay", ""),
    "ancestry": ("Ancestry", "The run is no fork."),
    "inputs": ("Inputs", "None are on the record."),
    "messages": ("Messages to the model", "None are on the record."),
    "models": ("Model configuration", "No model was called."),
    "lineage": ("Lineage", "Nothing is on the record."),
    "decisions": ("Decisions", "None are on the record."),
    "approvals": ("Approvals", "None are on the record."),
    "grants": ("Grants", "None are on the record."),
    "tools": ("Tool interactions", "None are on the record."),
    "side_effects": ("Side effects", "None are on the record."),
    "not_captured": ("What escaped capture", "The recorder noticed nothing."),
    "outputs": ("Outputs", "None are on the record."),
    "timeline": ("Timeline", "The run has no steps."),
    "signatures": ("Signatures from its recording", "The run was not signed as it was recorded."),
    "holds": ("Legal holds", "None is in force."),
    "access": ("Access log", "It has no entry for this run."),
}
_LONG = ("text", "arguments", "result", "details", "summary", "system_prompt", "asked", "answer", "excerpt", "outcome")
_WIDEST_TABLE = 7  # columns; rows with more become a list each

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin: 2rem 0 .5rem; font-size: 1.15rem; border-bottom: 1px solid #8886; }
nav a { margin-right: .8rem; white-space: nowrap; }
table { border-collapse: collapse; width: 100%; font-size: .9rem; }
table + table { margin-top: .6rem; border-top: 1px solid #8884; }
th, td { text-align: left; vertical-align: top; padding: .15rem .8rem .15rem 0; }
th { font-weight: normal; color: GrayText; white-space: nowrap; }
th[scope=row] { width: 10rem; }
td { white-space: pre-wrap; overflow-wrap: break-word; unicode-bidi: isolate; }
td.long { overflow-wrap: anywhere; }
td.time { white-space: nowrap; }
.rows td { border-top: 1px solid #8883; }
"""


def page_of(report: Mapping[str, Any]) -> bytes:
    run, replay = report["run"], report["replay"]
    title = _text(f"Audit of run {run['id']}" + (f" ({run['name']})" if run["name"] else ""))
    links = "\n".join(f'<a href="#{name}">{heading}</a>' for name, (heading, _) in _SECTIONS.items())
    body = "\n".join(
        f'<h2 id="{name}">{heading}</h2>\n{_section(report[name]) or f"<p>{otherwise}</p>"}'
        for name, (heading, otherwise) in _SECTIONS.items()
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{_STYLE}</style>
<h1>{title}</h1>
<p>Status: <b>{_text(run["status"])}</b>. Replay: <b>{_text(replay["result"])}</b>.
This page proves nothing by itself: check its packet with <code>unspool verify PACKET --key PUB</code>.</p>
<nav>{links}</nav>
{body}
</html>
""".encode()


def _section(content: Mapping[str, Any] | list[Mapping[str, Any]]) -> str:
    if not isinstance(content, list):
        return _fields(content)
    columns = list(dict.fromkeys(name for row in content for name, value in row.items() if _is_given(name, value)))
    if not columns or len(columns) > _WIDEST_TABLE or "system_prompt" in columns:
        return "\n".join(map(_fields, content))
    head = "".join(f"<th>{_label(name)}</th>" for name in columns)
    rows = ("".join(_cell(name, row.get(name), is_long=name in _LONG) for name in columns) for row in content)
    return '<table class="rows">\n' + "".join(f"<tr>{row}</tr>\n" for row in (head, *rows)) + "</table>"


def _fields(row: Mapping[str, Any]) -> str:
    lines = [
        f'<tr><th scope="row">{_label(name)}</th>{_cell(name, value, is_long=True)}</tr>\n'
        for name, value in row.items()
        if _is_given(name, value)
    ]
    return f"<table>\n{''.join(lines)}</table>" if lines else ""


def _cell(name: str, value: Any, *, is_long: bool) -> str:
    if not _is_given(name, value):
        return "<td></td>"
    if name in ("steps", "tools_offered", "notes", "warnings", "changes") and isinstance(value, list):
        value = (", " if name in ("steps", "tools_offered") else "\n").join(map(str, value))
    text = _text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return f'<td class="{"long" if is_long else "time" if name == "time" else "short"}">{text}</td>'


def _is_given(name: str, value: Any) -> bool:
    """An empty result is a result, and an empty list of anything else is nothing."""
    if name == "failed":
        return bool(value)
    return value is not None and (name in ("result", "answer") or value not in ("", [], {}))


def _label(name: str) -> str:
    return _text(name.replace("_", " "))


def _text(text: object) -> str:
    return html.escape(inert(text))
