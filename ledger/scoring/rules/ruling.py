"""What a grading rule is given and what it returns."""

from collections.abc import Sequence
from typing import Literal, NamedTuple


class AnswerKey(NamedTuple):
    """What an item says the right answer is."""

    answer: str | None
    options: Sequence[str]
    reference: str | None
    accepted: Sequence[str] = ()

    def texts(self) -> Sequence[str]:
        """The answers in words, of which any one is right."""
        return self.accepted or [self.text() or ""]

    def text(self) -> str | None:
        """The answer in words: the reference, else the keyed option, else `answer` itself."""
        if self.reference:
            return self.reference
        if self.answer and len(self.answer) == 1:
            index = ord(self.answer) - ord("A")
            if 0 <= index < len(self.options):
                return self.options[index]
        return self.answer


class Ruling(NamedTuple):
    """A verdict, and the answer that the rule read in the response.

    Without a verdict the rule could not decide in its time, and `extracted` says so.
    """

    verdict: Literal["match", "no_match", "no_answer"] | None
    extracted: str | None


NO_ANSWER = Ruling("no_answer", None)
DEFAULT_TOLERANCE = 1e-9  # of the numeric rules
