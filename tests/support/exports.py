"""Reading exports, and the runs that come of them."""

import json
from contextlib import contextmanager
from importlib.resources import files

from jsonschema import Draft202012Validator

from unspool.analysis.redaction.copying import temporary_copy
from unspool.analysis.redaction.redactor import project_redactor
from unspool.store.reader import RunFile

SCHEMA = json.loads((files("unspool") / "exchange/exports/run.schema.json").read_text())
VALIDATOR = Draft202012Validator(SCHEMA)


def valid_document(data):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    document = json.loads(data, parse_constant=refuse)
    VALIDATOR.validate(document)
    return document


def contents(path):
    """Whether it is sealed, and each event as its exact JSON and its body."""
    with RunFile(path) as file:
        events = [(event, event.pop("body", None)) for event in file.events()]
        return file.verify().sealed, [(json.dumps(event), body and body.read()) for event, body in events]


def header(path):
    with RunFile(path) as file:
        return file.header()


@contextmanager
def redacted_copy(path, store):
    with RunFile(path) as file, temporary_copy(file, None, project_redactor(store)) as copy:
        yield copy
