"""Tables of multiple-choice questions with a column of predicted letters for each model."""

from collections.abc import Sequence

from msgspec import structs

from ledger.producers.files.input_file import InputFile
from ledger.producers.importers import redux
from ledger.producers.ingest.batches import ChoiceTable, Predictions
from ledger.producers.ingest.rows.choice_tables import Asked, read_questions, roles_of
from ledger.producers.ingest.rows.model_columns import is_wide, model_columns
from ledger.schemas.evidence import Annotation

_UNREAD = "not recorded"


def claim(files: Sequence[InputFile]) -> list[InputFile]:
    return [file for file in files if is_wide(file)]


def read(files: list[InputFile]) -> Predictions:
    return Predictions(map(_read, files))


def _read(file: InputFile) -> ChoiceTable:
    rows, models = read_questions(file), model_columns(file)
    labels = redux.label_columns(rows)
    roles = roles_of(file, labels | dict.fromkeys(models, "response_text"), others=_UNREAD)
    if unread := [column for column, role in roles.items() if role == _UNREAD]:
        listed = ", ".join(unread[:4]) + (", ..." if len(unread) > 4 else "")
        file.warn(f"{len(unread)} columns hold no predictions and are not recorded: {listed}")

    def label_of(row: Asked) -> Annotation | None:
        own = {column: row.rest.get(column) for column in labels}
        return redux.annotation_of(file, structs.replace(row, rest=own))

    return ChoiceTable(file, rows, roles, label_of if labels else None, models)
