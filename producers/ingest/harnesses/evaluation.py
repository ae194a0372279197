"""What the logs of other harnesses have in common."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from msgspec import Struct, structs

from ledger.producers.files.input_file import InputFile
from ledger.producers.ingest.harnesses import settings
from ledger.schemas.base import SAFE_INTEGER, Json
from ledger.schemas.citation import Citation
from ledger.schemas.evidence import Generation, Item
from ledger.schemas.runs import Instrument, Run

# Where a run's environment keeps what tells its log from the harness's other logs.
LOG_ID = "log_id"
# And the name of its model's folder, which tables of tokens refer to.
FOLDER = "folder"
# The error of an attempt that the log's author has withdrawn.
INVALIDATED = "invalidated"


class Score(Struct):
    """`value` is None where the scorer gave no number."""

    name: str
    value: float | None
    extracted: str | None = None
    answered: bool = True
    reason: str | None = None
    extra: Json | None = None


class Attempt(Struct):
    """An attempt with some of its scores; it may come again with others. Or else its `error`.

    `key` is that of a question which the ledger knows by another than its id.
    """

    place: str
    item: Item
    item_extra: Json
    number: int
    generation: Generation | None
    scores: list[Score]
    error: str = ""
    cluster: str | None = None
    key: str | None = None


@dataclass
class Evaluation:
    """`plan` and `claims` are asked for after the attempts, and may depend on them.

    `tasks` and `languages` are those that the log names, whether or not it has their samples.
    `questions` is how many the whole benchmark has. `continuous` names scores that are known to
    be so, even if these attempts have only 0 and 1. With `counts_absent`, the questions that
    it lacks are unresolved. A `part` is a further run of the same answers, named after the first.
    """

    plan: Callable[[], Run]
    files: list[InputFile]
    attempts: Iterable[Attempt]
    claims: Iterable[tuple[str, Citation]]
    instrument: Instrument = field(default_factory=Instrument)
    environment: Json = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    questions: int | None = None
    dtype: str | None = None
    tasks: set[str | None] = field(default_factory=set)
    languages: set[str | None] = field(default_factory=set)
    continuous: set[str] = field(default_factory=set)
    counts_absent: bool = False
    part: str | None = None
    size_unknown: bool = False  # its files may list only the questions that were attempted
    remark: str | None = None  # for whoever records it


def imported(name: str, harness: str, model: str | None = None, **plan: Any) -> Callable[[], Run]:
    """The `plan` of an evaluation that knows it from the start. `settings` may add to it."""
    known = {key: value for key, value in plan.pop("settings", {}).items() if value is not None}
    model = model and settings.without_folders(model)
    run = Run(plain_name(name), "generation", model=model or None, **plan)
    return lambda: structs.replace(run, settings={"harness": harness, **known})


def failed(place: str, item: Item, number: int, error: str, cluster: str | None = None) -> Attempt:
    """`error` cannot be erased, so it must quote no prompt or reply."""
    return Attempt(place, item, {}, number, None, [], error, cluster)


def numeric(value: Any) -> float | None:
    """A score's value, if it is a number or a boolean."""
    return float(value) if isinstance(value, int | float) and abs(value) <= SAFE_INTEGER else None


def text_id(text: str) -> str:
    """An id for a question that has none, which is the same in every run."""
    return "q" + sha256(text.encode()).hexdigest()[:12]


def describing(fields: Json) -> tuple[str | None, str | None]:
    """Take a question's category and language out of its other fields."""

    def take(*names: str) -> str | None:
        name = next((name for name in names if isinstance(fields.get(name), str)), None)
        return (fields.pop(name).strip() or None) if name else None

    return take("category", "subject"), take("language", "lang")


def agreed(every: list[Json]) -> Json:
    """The settings that all have, with the same value."""
    first = every[0] if every else {}
    return {name: v for name, v in first.items() if all(s.get(name) == v for s in every)}


def plain_name(name: str) -> str:
    return re.sub(r"[^\w.@+]+", "-", name)[:100].strip("-.") or "run"
