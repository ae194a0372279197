"""Whether the tables in a paper's source are what their evidence gives."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import zip_longest

import msgspec

from ledger.browse.explain.source import Source
from ledger.browse.paper.formats import BEGIN, COMMENT_COLUMN, END, Origin, Spelt, spelt
from ledger.browse.paper.table import Options, Table, build
from ledger.errors import InputError, VerificationError
from ledger.schemas.wording import tidy

_COMMENT = re.compile(rf"(?m)^[ \t]*(?:%+|<!--)[ \t]*{BEGIN} (\{{.*\}})[ \t]*(?:-->)?[ \t]*$")
_LATEX_COMMENT = re.compile(r"(?m)(?<!\\)((?:\\\\)*)%.*$")
_TABULAR = re.compile(
    r"(?s)\\begin\{tabular\}(?:\[\w\])?\{(?:[^{}]|\{[^{}]*\})*\}(.*?)\\end\{tabular\}"
)
_RULE = re.compile(
    r"\\(?:(?:top|mid|bottom)rule|hline|addlinespace)\b|\\cmidrule(?:\(\w+\))?\{[\d-]+\}"
)


class Checked(msgspec.Struct):
    """`skipped` names the other releases whose tables the file also has."""

    ok: bool
    tables: int
    cells: int
    differences: list[str]
    skipped: list[str]


def origin_of(source: Source, options: Options) -> Origin:
    if source.verified is None:
        return Origin(ledger=source.log.writers().origin, options=options)
    return Origin(
        release=source.verified.manifest.name, sha256=source.verified.sha256, options=options
    )


def check(source: Source, text: str, name: str) -> Checked:
    """Spacing, rules and the order of rows are the author's. Every cell and caution must stand."""
    tables = list(_tables(text, name))
    if not tables:
        raise InputError(
            f"{name} has no table of evalledger. Keep the comment that `ledger table` writes "
            "with it."
        )
    own = [t for t in tables if t[1] == origin_of(source, t[1].options)] or tables
    result = Checked(True, len(own), 0, [], [_named(t[1]) for t in tables if t not in own])
    for line, origin, found in own:
        place, actual = f"{name}, table at line {line}", origin_of(source, origin.options)
        if origin.release is not None and origin != actual:
            result.differences.append(
                f"{place}: it was made from {_named(origin)}, not {_named(actual)}"
            )
        try:
            table = build(source, origin.options)
        except InputError as error:
            raise VerificationError(f"{place}: {error}") from None
        result.cells += len(table.rows) * len(table.columns)
        expected = spelt(table, origin.options.format)
        result.differences += [f"{place}: {each}" for each in _differences(table, expected, found)]
    result.ok = not result.differences
    return result


def _named(origin: Origin) -> str:
    if origin.release is None:
        return f"the ledger {origin.ledger}"
    return f"release {origin.release} ({(origin.sha256 or '')[:12]})"


def _tables(text: str, name: str) -> Iterator[tuple[int, Origin, Spelt]]:
    marks = list(_COMMENT.finditer(text))
    for mark, following in zip_longest(marks, marks[1:]):
        line = text.count("\n", 0, mark.start()) + 1
        body = text[mark.end() : following.start() if following else None].partition(END)[0]
        origin = _origin(mark[1], f"{name}, line {line}")
        yield line, origin, _latex(body) if origin.options.format == "latex" else _markdown(body)
    if not marks and BEGIN in text:
        rows = [row for row in csv.reader(io.StringIO(text)) if any(row)]
        if COMMENT_COLUMN in rows[0]:
            at = rows[0].index(COMMENT_COLUMN)
            for said in {cell for row in rows for cell in row[at:] if cell.startswith(BEGIN)}:
                cells = [[*row[:at], *row[at + 1 :]] for row in rows]
                yield 1, _origin(said.removeprefix(BEGIN), name), Spelt(cells, [])


def _origin(said: str, place: str) -> Origin:
    try:
        return msgspec.json.decode(said, type=Origin)
    except msgspec.DecodeError as error:
        raise InputError(
            f"{place}: the table's comment was changed ({error}). Restore it."
        ) from None


def _latex(body: str) -> Spelt:
    body = _LATEX_COMMENT.sub(r"\1", body)
    inside = "\\\\".join(_TABULAR.findall(body))
    rows = (row for row in re.split(r"\\\\(?:\[[^\]]*\])?", _RULE.sub("", inside)) if row.strip())
    return Spelt([re.split(r"(?<!\\)&", row) for row in rows], [body])


def _markdown(body: str) -> Spelt:
    body = re.sub(r"(?s)<!--.*?-->", "", body)
    lines = (line.strip() for line in body.splitlines())
    rows = (line for line in lines if line.startswith("|") and line.strip("|-: "))
    return Spelt([re.split(r"(?<!\\)\|", row[1:].removesuffix("|")) for row in rows], [body])


def _same(said: str, cell: str) -> bool:
    """A spreadsheet saves 52.0 as 52."""
    return said in (cell, cell.removesuffix(".0"))


def _differences(table: Table, expected: Spelt, found: Spelt) -> Iterator[str]:
    (header, *rows), (said_header, *said_rows) = (
        [list(map(tidy, row)) for row in each.rows] or [[]] for each in (expected, found)
    )
    titles = [table.corner, *table.columns] if len(header) == len(table.columns) + 1 else header
    named = {row[0]: (label, row) for row, (label, _) in zip(rows, table.rows, strict=True)}
    for label, row, said in [
        ("the header", header, said_header),
        *(
            (f"row {named[row[0]][0]}", named[row[0]][1], row)
            for row in said_rows
            if row[0] in named
        ),
    ]:
        for title, cell, given in zip_longest(titles, row, said, fillvalue=""):
            if not _same(given, cell):
                yield (
                    f"{label}, column {title or '(added)'}: it has `{given}`, but the evidence "
                    f"gives `{cell}`"
                )
    shown = [row[0] for row in said_rows]
    yield from (f"row {label} is not in the evidence" for label in shown if label not in named)
    yield from (f"row {named[label][0]} is missing" for label in named if label not in shown)
    for note, message in zip(expected.notes[1:], table.cautions.values(), strict=False):
        if tidy(note) not in tidy("".join(found.notes)):
            yield f"this caution is missing or changed: {message}"
