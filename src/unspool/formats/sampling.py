"""The sampling parameters that most APIs share, under one set of names."""

from __future__ import annotations

from unspool.formats.loose import Document, snake_case, table

_GROUPS = ("generationConfig", "generation_config", "inferenceConfig", "options")
_COMMON = ("temperature", "top_p", "top_k", "max_tokens", "frequency_penalty", "presence_penalty", "seed", "stop", "n")
_OTHER_NAMES = {
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "num_predict": "max_tokens",
    "stop_sequences": "stop",
    "candidate_count": "n",
    "choice.count": "n",
}


def common_parameters(parameters: Document) -> Document:
    """Named as in OpenAI's Chat Completions."""
    found = {}
    for group in (parameters, *(table(parameters.get(name)) for name in _GROUPS)):
        for given, value in group.items():
            name = snake_case(given)
            if (name := _OTHER_NAMES.get(name, name)) in _COMMON and value is not None:
                found[name] = value
    return found
