"""Files in which a model rates answers or compares them."""

from dataclasses import dataclass

from msgspec import Struct

from ledger.producers.files.input_file import InputFile
from ledger.schemas.base import question_key
from ledger.schemas.evidence import Generation, Item, Verdict
from ledger.schemas.runs import Scale


class Answer(Struct):
    model: str
    item: Item
    generation: Generation
    cluster: str | None = None

    @property
    def key(self) -> str:
        return question_key(self.item.question_id, self.item.task)


class Judgement(Struct):
    """With a `rival`, a preference. A verdict without a score is a call that failed."""

    file: InputFile
    place: str
    answer: Answer
    verdict: Verdict
    rival: Answer | None = None


@dataclass
class Judged:
    """`scale` is that of the ratings among them."""

    harness: str
    judgements: list[Judgement]
    scale: Scale | None = None
