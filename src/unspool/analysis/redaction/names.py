"""People's names in free text, found by Presidio with a spaCy model. Both are optional."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from unspool.model.errors import UnspoolError

_PIECE = re.compile(r"(?s).{1,20000}(?:\n|\Z)|.{1,20000}")  # spaCy's memory grows with the text
_NAME = re.compile(r"[^\W\d_]+(?:(?:[ '’-]|\. ?)[^\W\d_]+){0,5}")  # noqa: RUF001


def names_in(text: str, model: str) -> Iterator[str]:
    engine, language = analyzer(model)
    for piece in _PIECE.findall(text) if " " in text else ():  # a word alone gives the model nothing to go by
        for found in engine.analyze(piece, language=language, entities=["PERSON"]):
            name = _NAME.match(re.sub(r"['’]s$", "", piece[found.start : found.end]))  # noqa: RUF001
            if name and not name[0].islower() and not re.match(r"\w", piece[found.start + name.end() :][:1]):
                yield name[0]


@cache
def analyzer(model: str) -> tuple[Any, str]:
    """The engine and its language. Presidio would download a model that is missing, so spaCy loads it here."""
    if not (find_spec("presidio_analyzer") and find_spec("spacy")):
        raise UnspoolError("names_model under [redaction] needs Presidio; install Unspool with its extra `names`")
    spacy, presidio = import_module("spacy"), import_module("presidio_analyzer")
    logging.getLogger("presidio-analyzer").setLevel(logging.ERROR)
    try:
        pipeline = spacy.load(Path(model) if "/" in model else model)
    except (OSError, ValueError, ImportError):
        raise UnspoolError(
            f"the spaCy model {model!r} under [redaction] cannot be loaded; run `python -m spacy download {model}`"
        ) from None
    language = pipeline.lang
    engine = presidio.nlp_engine.SpacyNlpEngine(models=[{"lang_code": language, "model_name": model}])
    engine.nlp = {language: pipeline}
    recognizer = presidio.predefined_recognizers.SpacyRecognizer(supported_language=language)
    registry = presidio.RecognizerRegistry([recognizer], supported_languages=[language])
    return presidio.AnalyzerEngine(registry=registry, nlp_engine=engine, supported_languages=[language]), language
