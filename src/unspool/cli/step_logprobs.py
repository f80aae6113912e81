"""An answer's tokens on the screen, with how sure the model was of each."""

from __future__ import annotations

from rich.text import Text

from unspool.analysis.logprobs import UNCERTAIN_BELOW, ScoredToken
from unspool.cli.screen import Screen, piece, verbatim_piece
from unspool.model.words import counted

_LEAST_LIKELY = 10
_BAR = 10


def print_doubts(screen: Screen, tokens: list[ScoredToken]) -> None:
    """The answer with its uncertain tokens marked, and the least likely of them."""
    doubtful = sorted((token for token in tokens if token.uncertain), key=lambda token: token.probability or 0)
    remark = f"{len(doubtful):,} of {len(tokens):,} are under {UNCERTAIN_BELOW:.0%}; --logprobs lists every token"
    screen.heading("Uncertain tokens", remark)
    if doubtful:
        screen.passage(Text().join(map(_marked, tokens)))
        screen.line()
        screen.fields([(_chance(each.text, each.probability), _rivals(each)) for each in doubtful[:_LEAST_LIKELY]])


def print_tokens(tokens: list[ScoredToken]) -> None:
    screen = Screen()
    rows = [
        [
            piece(number, "dim"),
            verbatim_piece(repr(token.text), "bold yellow" if token.uncertain else ""),
            piece(_percent(token.probability)),
            piece("█" * round((token.probability or 0) * _BAR), "yellow" if token.uncertain else "green"),
            piece("uncertain" if token.uncertain else "", "yellow"),
            _rivals(token),
        ]
        for number, token in enumerate(tokens, start=1)
    ]
    screen.table(("#", "token", "chance", "", "", "alternatives"), rows, right=("#", "chance"))
    doubtful = sum(token.uncertain for token in tokens)
    screen.line()
    screen.line(piece(f"{counted(len(tokens), 'token')}, {doubtful:,} under {UNCERTAIN_BELOW:.0%}", "dim"))


def _marked(token: ScoredToken) -> Text:
    if not token.uncertain:
        return verbatim_piece(token.text)
    word = token.text.lstrip(" ") or token.text
    return Text(token.text.removesuffix(word)).append_text(verbatim_piece(f"«{word}»", "bold yellow"))


def _percent(probability: float | None) -> str:
    return "?" if probability is None else f"{probability:.1%}"


def _chance(text: str, probability: float | None) -> str:
    return f"{text!r} {_percent(probability)}"


def _rivals(token: ScoredToken) -> Text:
    rivals = ", ".join(_chance(other["text"], other["probability"]) for other in token.alternatives)
    return verbatim_piece(rivals or "-", "dim")
