"""Which columns of a table hold the letters that models predicted, one model in each."""

import itertools
import re
from contextlib import suppress

from ledger.errors import InputError
from ledger.producers.files import cells
from ledger.producers.files.input_file import InputFile
from ledger.producers.files.tables import peek_columns, read_table
from ledger.producers.ingest.rows import columns
from ledger.producers.ingest.rows.choice_tables import item_columns

# What the authors of MMLU-Redux worked out from the predictions, and what else holds a letter.
_NO_MODEL = re.compile(
    r"(majority|gt|entropy|binary|option|choice)_.*|.*(correct|letter|key)|[a-j]"
)
_MODEL_NAME = re.compile(r"\S*[a-zA-Z]\S*[-/@]\S+")
_SAMPLED = 100


def is_wide(file: InputFile) -> bool:
    names = peek_columns(file)
    with suppress(InputError):
        if {"question", "options"} <= item_columns(names).keys():
            return columns.detect_kind(names, {}) in ("item", "annotation") and bool(
                model_columns(file)
            )
    return False


def model_columns(file: InputFile) -> list[str]:
    """The columns of letters, and beside those, any column that is named like a model."""
    table = read_table(file)
    rows = [row for _, row in itertools.islice(table.rows(quiet=True), _SAMPLED)]
    unknown = [
        name
        for name in table.columns
        if (plain := cells.normal_name(name)) not in columns.KNOWN_COLUMNS
        and not _NO_MODEL.fullmatch(plain)
    ]
    lettered = [
        name for name in unknown if 2 * sum(_is_letter(row.get(name)) for row in rows) >= len(rows)
    ]
    if len(lettered) < 2 and not any(map(_MODEL_NAME.fullmatch, lettered)):
        return []
    return [name for name in unknown if name in lettered or _MODEL_NAME.fullmatch(name)]


def _is_letter(cell: object) -> bool:
    return isinstance(cell, str) and re.fullmatch(r"\s*[A-Ja-j]\s*", cell) is not None
