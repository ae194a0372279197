"""Grading rules: pure functions from a response and its key to a verdict.

`verify` recomputes every rule verdict of every old release, so a released version never changes,
and neither does anything that it imports. A fix is a new module and a new name in `RULES`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from ledger.errors import NewerFormatError
from ledger.schemas.evidence import Generation
from ledger.scoring.reasoning import answer_of
from ledger.scoring.rules.ruling import AnswerKey, Ruling

__all__ = ["LATEST", "RULES", "AnswerKey", "Ruling", "apply_rule"]

Parameters = Mapping[str, object]


# The first of each kind read the whole response, and the others its answer.
_OF_WHOLE_TEXT = ("choice@1", "exact@1", "numeric@1")
RULES = (*_OF_WHOLE_TEXT, "choice@2", "exact@2", "numeric@2", "math@1")
LATEST = {name.partition("@")[0]: name for name in RULES}


def apply_rule(
    name: str,
    response: Generation | str | None,
    *,
    answer: str | None,
    options: Sequence[str] | None,
    reference: str | None,
    parameters: Parameters,
    accepted: Sequence[str] = (),
) -> Ruling | None:
    """Grade an attempt or a whole text. None if the item has no key that this rule can use."""
    if name not in RULES:
        raise NewerFormatError(f"the grading rule {name!r} needs a newer evalledger")
    generation = response if isinstance(response, Generation) else Generation(0, response)
    read = generation.response_text or "" if name in _OF_WHOLE_TEXT else answer_of(generation)
    return _grader(name)(read, AnswerKey(answer, options or (), reference, accepted), parameters)


@cache
def _grader(name: str) -> Callable[[Any, AnswerKey, Parameters], Ruling | None]:
    """Each module compiles many patterns, so it is imported when its rule is first applied."""
    grade: Callable[..., Ruling | None] = import_module(
        f"{__name__}.{name.replace('@', '_v')}"
    ).grade
    return grade
