"""What importers read from files, and loaders then write. None of it knows of a ledger."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct

from ledger.producers.files.input_file import InputFile
from ledger.producers.ingest.harnesses.evaluation import Evaluation
from ledger.producers.ingest.harnesses.judged import Judged
from ledger.producers.ingest.rows.choice_tables import Asked, Known
from ledger.schemas.base import Json
from ledger.schemas.citation import Citation
from ledger.schemas.custody import Attested
from ledger.schemas.evidence import Annotation, Usage
from ledger.schemas.runs import Run

SOURCE_ID = "question_id_src"  # the column that names the question which another translates

# A question as a row names it: id, task and language.
Name = tuple[int | str, str | None, str | None]


class Tables(Struct):
    """Their columns say what their rows are, and which runs those go to."""

    files: list[InputFile]


class NamedRun(Struct):
    name: str
    files: list[InputFile]
    model: str | None
    settings: Json | None


class NamedTables(Struct):
    """As `Tables`, where the format says which run each is."""

    runs: list[NamedRun]


class Log(Struct):
    """`evaluation` takes the name of its run, and that run's plan if it has one already."""

    name: str
    id: str
    evaluation: Callable[[str, Run | None], Evaluation]


class Logs(Struct):
    """Logs that may have been recorded before they were complete."""

    logs: list[Log]


class Replies(Struct):
    """They answer the recorded questions that have these `keys`, if there are such."""

    evaluation: Evaluation
    keys: set[str]


class ScenarioPart(Struct):
    """`evaluation` takes the name of its run, and those of `asked` that are recorded questions.

    `other_splits` has the keys of the questions that are only in its scenario's other splits.
    """

    stem: str
    suffix: str
    split: str
    other_splits: set[str]
    asked: list[Asked]
    evaluation: Callable[[str, list[tuple[Asked, Known]]], Evaluation]


class Scenario(Struct):
    file: InputFile
    parts: Iterable[ScenarioPart]
    has_other_splits: bool


class Scenarios(Struct):
    """`names` has the stem and the suffix of each run that they give."""

    scenarios: Iterable[Scenario]
    names: list[tuple[str, str]]


class ChoiceTable(Struct):
    """`roles` says what each column was taken for, and `models` which hold predicted letters."""

    file: InputFile
    rows: list[Asked]
    roles: dict[str, str]
    label_of: Callable[[Asked], Annotation | None] | None
    models: list[str]


class Annotations(Struct):
    files: list[InputFile]
    tables: Iterable[ChoiceTable]


class Predictions(Struct):
    tables: Iterable[ChoiceTable]


class Label(Struct):
    """`person` is given where the column names one."""

    column: str
    person: str | None
    cell: Any


class SheetRow(Struct):
    """`name` is its blind name, and `texts` has the other cells by their normalised columns."""

    place: str
    name: str
    labeller: str
    labels: list[Label]
    texts: Mapping[str, str]


class Sheets(Struct):
    """The sheets of samples, filled in by people."""

    rows: dict[InputFile, list[SheetRow]]


class SplitFile(Struct):
    """`listed` has, for each partition, the ids of its questions, each with its place."""

    file: InputFile
    listed: dict[str, list[tuple[int | str, str]]]
    method: Json | None


class Splits(Struct):
    files: list[SplitFile]


class UsageRow(Struct):
    """`source` is its question's language and `SOURCE_ID`."""

    file: InputFile
    place: str
    source: tuple[str, int | str]
    attempt: int
    usage: Usage


class TokenUsage(Struct):
    files: list[InputFile]
    by_model: dict[str | None, list[UsageRow]]


class ClaimRow(Struct):
    """`about` says which grading it is about."""

    file: InputFile
    table: str
    place: str
    name: Name
    run: str | None
    about: dict[str, str]
    values: Json


class Claims(Struct):
    """Results for each question, which should follow from verdicts."""

    rows: list[ClaimRow]


class Snapshot(Struct):
    """A leaderboard on a date, which is empty if it is unknown."""

    file: InputFile
    benchmark: str
    date: str
    citations: list[Citation]


class Snapshots(Struct):
    snapshots: list[Snapshot]


class AttestationFile(Struct):
    """`release` describes the release whose digest it attests, and `summary` the attestation."""

    file: InputFile
    event: Attested
    release_sha256: str
    release: str
    summary: str


class Attestations(Struct):
    files: list[AttestationFile]


Batch = (
    Tables
    | NamedTables
    | Logs
    | Replies
    | Scenarios
    | Judged
    | Annotations
    | Predictions
    | Sheets
    | Splits
    | TokenUsage
    | Claims
    | Snapshots
    | Attestations
    | Iterable[Evaluation]
)
