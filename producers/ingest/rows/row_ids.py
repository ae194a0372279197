"""The id and the attempt of a row that does not give them."""

import re
from collections import Counter

from ledger.errors import InputError
from ledger.producers.files.input_file import InputFile
from ledger.producers.ingest.rows.sheet import Sheet
from ledger.producers.ingest.rows.values import Values
from ledger.producers.ingest.spilling import SpillingDict

_SPLITS = "train|test|validation|valid|val|dev"
_SHARD = re.compile(r"(.+?)-\d{5}(?:-of-\d{5})?(?:-[0-9a-f]+)?")
_SPLIT_WORD = re.compile(rf"(?:^|[-_.])({_SPLITS})$", re.IGNORECASE)
_NUMBERED_PART = re.compile(r"(?:part|shard|chunk|data)?[-_]?\d+", re.IGNORECASE)


def split_named_by(file: InputFile) -> str | None:
    """The split that a file's path names, in the layouts of the Hugging Face Hub."""
    shard = _SHARD.fullmatch(file.path.stem)
    for name in (shard[1] if shard else file.path.stem, file.path.parent.name):
        if word := _SPLIT_WORD.search(name):
            return word[1].lower()
    return shard[1] if shard and not _NUMBERED_PART.fullmatch(f"{shard[1]}0") else None


def table_name(file: InputFile) -> str:
    """A file's name; in a folder, without its split and shard, or else the folder's name."""
    stem = file.path.stem
    if file.named and not _SHARD.fullmatch(stem):
        return stem
    if not (_SHARD.fullmatch(stem) or _NUMBERED_PART.fullmatch(stem)):
        stem = _SPLIT_WORD.sub("", stem)
        if stem:
            return stem
    folders = [part for part in file.path.parent.parts if not _SPLIT_WORD.fullmatch(part)]
    named = [part for part in folders if part != "data"] or folders
    return named[-1] if named else file.path.stem


class RowIds:
    """Numbers the rows of one run, across its files."""

    def __init__(self, *, several_files: bool, quiet: bool = False) -> None:
        self._several_files, self._quiet = several_files, quiet
        self._rows: Counter[str | None] = Counter()
        self._by_text = SpillingDict[int, int | str]()
        self.matched: set[tuple[object, ...]] = set()
        self._attempts = SpillingDict[tuple[str, str | None], int]()

    def of(
        self, sheet: Sheet, number: int, values: Values, subject: str | None, *, keyed: bool = False
    ) -> int | str:
        """The row's id; or else its subject and its number within that subject.

        A row that brings its own key is `keyed`, and needs no text.
        """
        if values.question_id is not None:
            given: int | str = values.question_id
            return given
        text = values.question or values.prompt
        if column := sheet.fields.get("question_id"):
            raise InputError(
                f"{sheet.place(number)}: the row has no {column}. "
                "Fill it in, or name the column of ids with --map question_id=COLUMN."
            )
        if not (text or keyed or "question" in sheet.fields or "question_id" in sheet.by_row_order):
            raise InputError(
                f"{sheet.place(number)}: the row has neither an id nor a question. Name their "
                "column with --map question_id=COLUMN or --map question=COLUMN. If the rows are "
                "in the order of a run's questions, give --on RUN --map 'question_id=#'."
            )
        content = hash((text, subject, str(values.options)))
        repeats = "attempt" in sheet.fields or "attempt" in sheet.by_row_order
        repeats = bool(values.attempt or (text and (repeats or "judge" in sheet.fields)))
        if repeats and (known := self._by_text.get(content)):
            return known
        if subject is None and self._several_files:
            subject = _SHARD.sub(r"\1", sheet.file.path.stem)
        self._rows[subject] += 1
        row = self._rows[subject]
        self._by_text[content] = name = row if subject is None else f"{subject}/{row}"
        return name

    def attempt(self, sheet: Sheet, number: int, values: Values, question: str) -> int:
        """The attempt of a row whose table has no column for it, or whose cell is empty."""
        if "attempt" in values.columns:
            raise InputError(
                f"{sheet.place(number)}: the row has no {values.columns['attempt']}. Fill it in."
            )
        # A table of labelled answers lists each answer to a question under that question's id.
        labelled = {"question", "response_text", "verdict"} <= sheet.fields.keys()
        if not labelled and "attempt" not in sheet.by_row_order:
            return 0
        slot = (question, values.judge)
        attempt = self._attempts.get(slot) or 0
        self._attempts[slot] = attempt + 1
        if attempt == 1 and not (self._quiet or "attempt" in sheet.by_row_order):
            message = "rows with the same id are numbered as attempts, in order"
            sheet.file.warn(message, sheet.place(number))
        return attempt
