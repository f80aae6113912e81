"""Winning back some of what Unspool adds to a program's start.

A large library's import makes a hundred thousand objects that all stay, and the collector looks at each of them
several times. It is paused for the length of such an import, so the program's own code finds it as it left it.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from unspool.capture.patching import around_import

_LIBRARIES = (
    *("openai", "anthropic", "google.genai", "litellm", "agents", "pydantic_ai", "google.adk", "crewai", "strands"),
    *("langchain.agents", "langchain_openai", "langgraph.graph", "llama_index.core", "smolagents", "mcp"),
)


def install() -> None:
    for library in _LIBRARIES:
        around_import(library, _collector_paused)


@contextmanager
def _collector_paused() -> Iterator[None]:
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # what the program has frozen stays so
            gc.freeze()  # the pair moves all to the oldest generation, without a look at any
            gc.unfreeze()
        gc.enable()
