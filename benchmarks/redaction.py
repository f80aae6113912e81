"""What redaction finds, misses and changes needlessly in tau-bench's recorded airline conversations.

python benchmarks/redaction.py gpt-4o-airline.json [--names-model en_core_web_sm] [--show]

Each conversation is imported and redacted by itself. The truth about a customer is what the tools returned in any of
that customer's conversations, so it also has values that this conversation never looked up.
"""

import argparse
import json
import re
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import date
from pathlib import Path

import unspool
from unspool.analysis.redaction.copying import write_redacted
from unspool.analysis.redaction.redactor import Redactor
from unspool.store.folder import Store
from unspool.store.reader import RunFile

KINDS = {
    "email": "email",
    "user_id": "user id",
    "payment_id": "payment id",
    "id": "payment id",
    "address1": "street",
    "address2": "street",
    "zip": "postcode",
    "last_four": "card's last four",
    "dob": "birth date",
    "first_name": "name",
    "last_name": "name",
}
IN_WORDS = "birth date in words"
PATHS = ["user_id", "payment_id", "$..payment_methods.*.id", "last_four", "zip"]
WORD = re.compile(r"[^\W_]+")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--names-model", help="also measure Presidio with this spaCy model")
    parser.add_argument("--show", action="store_true", help="name the commonest misses and needless changes")
    options = parser.parse_args()
    records = json.loads(options.file.read_bytes())
    truths = defaultdict(dict)
    for record in records:
        truths[record["info"]["task"]["user_id"]] |= truth_in(record["traj"])
    shapes = {"off": ["name", "birth date", "street address"]}
    setups = {"shapes alone": shapes, "default": {}, "with paths": {"paths": PATHS}}
    if model := options.names_model:
        setups |= {"shapes and Presidio": shapes | {"names_model": model}}
        setups |= {"paths and Presidio": {"paths": PATHS, "names_model": model}}
    with tempfile.TemporaryDirectory() as folder:
        runs = [imported(record["traj"], Path(folder)) for record in records]
        customers = [truths[record["info"]["task"]["user_id"]] for record in records]
        for name, settings in setups.items():
            print(f"\n{name}")
            measure(runs, customers, settings, show=options.show)
    measure_growth()


def measure_growth():
    def hostile(size):
        texts = [unit * (size // len(unit)) for unit in ("a@", "1 ", '{"', "sk-", "a='", "aB3/")]
        return [*texts, json.dumps({"k" * size: [1] * (size // 3)})]

    def seconds(text):
        started = time.process_time()
        Redactor(b"the benchmark's secret", {"paths": ["note", "$..a..b"]}).text(text)
        return time.process_time() - started

    ratios = [seconds(long) / seconds(short) for short, long in zip(hostile(10_000), hostile(100_000), strict=True)]
    print(f"\nten times as much hostile text takes at most {max(ratios):.0f} times as long")


def truth_in(messages):
    found = {}

    def note(fields):
        found.update({value: KINDS[key] for key, value in fields.items() if key in KINDS and isinstance(value, str)})
        return fields

    for message in messages:
        if message["role"] == "tool":
            with suppress(ValueError):
                json.loads(message["content"], object_hook=note)
    for day in [date.fromisoformat(value) for value, kind in found.items() if kind == "birth date"]:
        found[f"{day:%B} {day.day}, {day.year}"] = IN_WORDS
    return found


def imported(messages, folder):
    (transcript := folder / "transcript.json").write_text(json.dumps({"messages": messages}))
    (run,) = unspool.import_runs(transcript, store=folder / "store").runs
    return Store(folder / "store").resolve(run)


def text_of(path):
    """Each message once, as the JSON export has them. The system prompt is the same in all, and is left out."""
    unspool.export(path, exported := path.with_suffix(".json"), store=path.parent / "none")
    parts = [part for message in json.loads(exported.read_bytes())["messages"] for part in message["parts"]]
    texts = [each for part in parts for each in (part.get("text"), part.get("arguments")) if each]
    return "\n".join(each if isinstance(each, str) else json.dumps(each) for each in texts)


def mentions(text, truth):
    """Of each value, in any case, and the text without them. A name inside an id counts as the id."""
    values = "|".join(map(re.escape, sorted(truth, key=len, reverse=True))) or "(?!)"
    pattern = re.compile(rf"(?<![^\W_])(?:{values})(?![^\W_])", re.IGNORECASE)
    return Counter(each.lower() for each in pattern.findall(text)), pattern.sub(" ", text)


def measure(runs, customers, settings, *, show):
    total, missed, misses, needless = Counter(), Counter(), Counter(), Counter()
    words = clean = seconds = 0
    for path, truth in zip(runs, customers, strict=True):
        copy, started = path.parents[2] / "copy.spool", time.process_time()
        with RunFile(path) as file:
            write_redacted(file, str(copy), Redactor(b"the benchmark's secret", settings))
        seconds += time.process_time() - started
        (before, others), (after, rest) = (mentions(text_of(each), truth) for each in (path, copy))
        copy.unlink()
        kinds = {value.lower(): kind for value, kind in truth.items()}
        for value, count in before.items():
            total[kinds[value]] += count
            missed[kinds[value]] += min(after[value], count)
        misses += before & after
        clean += not before & after
        words += len(WORD.findall(others))
        needless += Counter(WORD.findall(others)) - Counter(WORD.findall(rest))
    for kind, count in [*total.most_common(), ("all", total.total())]:
        left = missed.total() if kind == "all" else missed[kind]
        print(f"  {kind:20} {count:6} mentions {left:6} left  {1 - left / count:7.1%} replaced")
    print(f"  {clean} of {len(runs)} conversations have none left; {seconds / len(runs):.3f} s of CPU each")
    print(f"  {needless.total()} of {words} other words changed")
    if show:
        print("  missed:", misses.most_common(25), "\n  changed:", needless.most_common(40))


if __name__ == "__main__":
    main()
