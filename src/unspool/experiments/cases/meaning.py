"""Whether two texts mean the same, by a sentence-embedding model and a few rules for what such models miss."""

from __future__ import annotations

import os
import threading
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from unspool.analysis.expectations.contradictions import contradiction
from unspool.model.errors import UnspoolError

MODEL = "Xenova/all-MiniLM-L6-v2"
SIMILARITY = 0.7

_FILES = ("tokenizer.json", "onnx/model.onnx")
_WINDOW = 256  # tokens; a longer text is the mean of its windows

_loading = threading.Lock()


def unlike_in_meaning(expected: str, text: str, threshold: float | None = None) -> str | None:
    """Why the text does not mean what was expected, or None if it does."""
    score, threshold = similarity(expected, text), threshold or SIMILARITY
    if clash := contradiction(expected, text):
        return clash
    return None if score + 1e-6 >= threshold else f"its similarity is {score:.2f}, below the {threshold} expected"


def similarity(one: str, other: str) -> float:
    with _loading:
        embedder = _embedder(chosen_model())
    return float(embedder.embed(one) @ embedder.embed(other))


def chosen_model() -> str:
    return os.environ.get("UNSPOOL_EMBEDDING_MODEL") or MODEL


def fetch_model() -> Path:
    """The one place where anything is downloaded."""
    return _files(chosen_model(), download=True)[0].parent


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise UnspoolError(f"`means` needs {name}; install Unspool with its extra `meaning`") from None


def _files(model: str, *, download: bool) -> list[Path]:
    if (folder := Path(model).expanduser()).is_dir():
        files = [folder / name if (folder / name).exists() else folder / Path(name).name for name in _FILES]
        if not all(path.is_file() for path in files):
            raise UnspoolError(f"{folder} holds no embedding model; put tokenizer.json and model.onnx in it")
        return files
    hub = _library("huggingface_hub")
    try:
        return [Path(hub.hf_hub_download(model, name, local_files_only=not download)) for name in _FILES]
    except Exception as error:  # the hub's client has errors of many kinds
        cause = f"could not be fetched ({type(error).__name__}); check the network" if download else None
        cause = cause or "is not on this machine; fetch it once with `unspool test --fetch-model`"
        raise UnspoolError(f"the embedding model {model} {cause}, or set UNSPOOL_EMBEDDING_MODEL to a folder") from None


class _Embedder:
    def __init__(self, model: str) -> None:
        runtime, tokenizers, self._numpy = map(_library, ("onnxruntime", "tokenizers", "numpy"))
        vocabulary, weights = _files(model, download=False)
        runtime.disable_telemetry_events()
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(vocabulary))
            self._session = runtime.InferenceSession(str(weights), providers=["CPUExecutionProvider"])
        except Exception as error:  # both libraries raise bare ones
            raise UnspoolError(f"the embedding model {model} cannot be loaded ({error}); fetch it again") from None
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_WINDOW)

    def embed(self, text: str) -> Any:
        numpy, first = self._numpy, self._tokenizer.encode(text.encode(errors="replace").decode())
        total = 0
        for window in (first, *first.overflowing):
            known = {
                "input_ids": window.ids,
                "attention_mask": window.attention_mask,
                "token_type_ids": window.type_ids,
            }
            inputs = {each.name: numpy.array([known[each.name]], "int64") for each in self._session.get_inputs()}
            total += numpy.atleast_2d(self._session.run(None, inputs)[0][0]).sum(axis=0)
        return total / numpy.linalg.norm(total)


_embedder = cache(_Embedder)
