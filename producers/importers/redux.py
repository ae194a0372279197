"""MMLU-Redux annotation files: questions without ids, each with a label.

https://huggingface.co/datasets/edinburgh-dawg/mmlu-redux
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from ledger.producers.files import cells
from ledger.producers.files.input_file import InputFile
from ledger.producers.files.tables import peek_columns
from ledger.producers.ingest.batches import Annotations, ChoiceTable
from ledger.producers.ingest.rows import columns, labels
from ledger.producers.ingest.rows.answer_keys import FIRST_POSITION
from ledger.producers.ingest.rows.choice_tables import (
    Asked,
    item_columns,
    read_cell,
    read_questions,
    roles_of,
)
from ledger.producers.ingest.rows.model_columns import is_wide
from ledger.schemas.evidence import Annotation, ErrorType

# With such a column, rows name their items and are a plain table. `id` may only number the rows.
_REFERRING = ("question_id", "qid", "item_id", "doc_id")
_TEXTS = ("correct_answer", "source", "potential_reason", "annotator")


def claim(files: Sequence[InputFile]) -> list[InputFile]:
    return [file for file in files if _is_annotated(peek_columns(file)) and not is_wide(file)]


def _is_annotated(names: Sequence[str]) -> bool:
    has_items = {"question", "options"} <= item_columns(names).keys()
    return (
        has_items
        and set(names).isdisjoint(_REFERRING)
        and columns.detect_kind(names, {}) == "annotation"
    )


def read(files: list[InputFile]) -> Annotations:
    return Annotations(files, map(_read, files))


def _read(file: InputFile) -> ChoiceTable:
    rows = read_questions(file)
    roles = roles_of(file, label_columns(rows), others="extra")
    return ChoiceTable(file, rows, roles, partial(annotation_of, file), [])


def label_columns(rows: Sequence[Asked]) -> dict[str, str]:
    """For each column of a table that is part of a label, its field."""
    found = columns.resolve(rows[0].rest if rows else (), "annotation", {})
    fields = ("error_type", *_TEXTS) if "error_type" in found else ()
    return {found[field]: field for field in fields if field in found}


def annotation_of(file: InputFile, row: Asked) -> Annotation | None:
    """The label in a row's other columns. Those that it does not know go to `extra`."""
    found = columns.resolve(row.rest, "annotation", {})
    error_type = read_cell(row.rest, found.get("error_type"), row.place, _error_type)
    if error_type is None:
        file.warn("the row has no error_type, so its question stays without a label", row.place)
        return None
    text = {name: read_cell(row.rest, found.get(name), row.place, cells.as_text) for name in _TEXTS}
    used = [found.get(name) for name in ("error_type", *_TEXTS)]
    extra = {name: cell for name, cell in row.rest.items() if name not in used and cell is not None}
    correct = text["correct_answer"]
    if letter := _letter(correct, error_type, row):
        correct = letter
    elif error_type == "wrong_groundtruth" and correct is not None:
        file.warn("correct_answer names no option, so it corrects nothing", row.place)
        correct, extra["correct_answer"] = None, correct
    if error_type == "wrong_groundtruth" and letter is not None and letter == row.item.answer:
        file.warn("the corrected answer is the original one", row.place)
    return Annotation(
        error_type=error_type,
        correct_answer=correct,
        source=text["source"],
        potential_reason=text["potential_reason"],
        annotator=cells.as_label(text["annotator"] or "") or None,
        extra=extra or None,
    )


def _error_type(cell: object) -> ErrorType | None:
    return None if cells.is_missing(cell) else labels.error_type(cell)


def _letter(correct: str | None, error_type: ErrorType, row: Asked) -> str | None:
    """Where no option is correct, a digit is the answer itself and not an option's position."""
    if correct is not None and error_type != "no_correct_answer":
        with suppress(ValueError):
            first = None if row.keys == "text" else FIRST_POSITION.get(row.keys, 0)
            return labels.answer_letter(correct, row.item.options or [], first_index=first)
    return None
