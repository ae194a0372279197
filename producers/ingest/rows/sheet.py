"""A table understood as one kind: each row as named, typed fields."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any

import msgspec

from ledger.errors import InputError
from ledger.producers.files.cells import normal_name
from ledger.producers.files.json_values import decode_json
from ledger.producers.files.table import BLOCK_ROWS, Block, Row, Table, in_blocks
from ledger.producers.ingest.rows import columns, printed_lists, response_lists, rival_columns
from ledger.producers.ingest.rows.columns import FIELDS, ROW_ORDER, Field, Kind
from ledger.producers.ingest.rows.values import Values
from ledger.schemas.base import Json

SAMPLE_ROWS = 200
_SURVEYED = ("task", "language", "category", "split", "model", "run", "grader", "score")
# A workbook may show these rounded, or as percentages. Their values count.
_MEASURES = frozenset(
    {"score", "verdict", "verdict_binary", "convertible", "attempt", "seed", "tokens_in"}
    | {"tokens_out", "prompt_tokens", "output_tokens", "reasoning_tokens"}
)
_KEPT_BYTES = 48_000_000
_KEPT_ROWS = 50_000
_PLANS = 1024


@dataclass(frozen=True)
class _Plan:
    """How to read the rows that have one set of columns."""

    fields: dict[str, str]
    unknown: tuple[str, ...]
    options: tuple[str, ...]
    people: tuple[str, ...]
    # Each field that another column could hold just as well, with that column.
    rivals: tuple[tuple[str, str], ...]


class Sheet:
    def __init__(self, table: Table, kind: Kind, mapping: Mapping[str, str]) -> None:
        self.table, self.file, self.place = table, table.file, table.place
        self.kind, self._mapping = kind, mapping
        self._plans: dict[tuple[str, ...], _Plan] = {}
        self._kept: list[tuple[int, Values]] | None = None
        self._warned = False
        self.columns = sampled_columns(table)
        self.mapped = {columns.field_named(name, kind) for name in mapping}
        self._not_keys: list[str] = []
        self.fields = self._resolve(self.columns, self.file.name)
        self._not_keys = self._beside_the_key()
        self.people = self._people(self.columns, self.fields)
        self.by_row_order = {
            columns.field_named(name, kind) for name in mapping if mapping[name] == ROW_ORDER
        }
        plan = self._plan(self.columns, self.file.name)
        texts = [column for field, column in self.fields.items() if field not in _MEASURES]
        table.read_as_shown([*texts, *plan.options, *(loser for _, loser in plan.rivals)])
        self._lists = self._printed_lists() if table.typed_by_hand else []

    def __iter__(self) -> Iterator[tuple[int, Values]]:
        if self._kept is not None:
            return iter(self._kept)
        quiet, self._warned = self._warned, True
        return self._read(self.table.blocks(quiet=quiet))

    def ahead(self) -> Iterator[tuple[int, Values]]:
        """A look at the rows that leaves the warnings to the real reading."""
        return self._read(self.table.blocks(quiet=True)) if self._kept is None else iter(self._kept)

    @cached_property
    def sample(self) -> list[Values]:
        rows = itertools.islice(self.table.rows(quiet=True), SAMPLE_ROWS)
        return [values for _, values in self._read(in_blocks(rows))]

    @cached_property
    def survey(self) -> dict[str, Counter[Any]]:
        """How often each value occurs in the fields that shape keys and runs. Takes a reading."""
        counts: dict[str, Counter[Any]] = {name: Counter() for name in _SURVEYED}
        present = [name for name in _SURVEYED if name in self.fields]
        if not present:
            return counts
        kept: list[tuple[int, Values]] | None = []
        rows, size = iter(self), 0
        while block := list(itertools.islice(rows, BLOCK_ROWS)):
            for name in present:
                counts[name].update(getattr(values, name) for _, values in block)
                del counts[name][None]
            if kept is not None:
                kept += block
                size += len(msgspec.json.encode(block))
                if size > _KEPT_BYTES or len(kept) > _KEPT_ROWS:
                    kept = None
        self._kept = kept
        return counts

    def distinct(self, field: str) -> list[Any]:
        """The values of a surveyed field. The file is read only if it has the column."""
        return list(self.survey[field]) if field in self.fields else []

    def forget(self) -> None:
        """Let go of the rows that the survey kept to save a second reading."""
        self._kept = None

    def describe(self) -> dict[str, str]:
        """For each column, the field that it was taken for."""
        plan = self._plan(self.columns, self.file.name)
        roles = dict.fromkeys(self.columns, "extra") | dict.fromkeys(plan.options, "options")
        roles |= dict.fromkeys(plan.people, "verdict")
        return roles | {column: field for field, column in self.fields.items()}

    def _read(self, blocks: Iterator[Block]) -> Iterator[tuple[int, Values]]:
        """Rows are read a block at a time and column by column, which keeps the loops in C."""
        return itertools.chain.from_iterable(
            itertools.starmap(self._read_alike, self._alike(blocks))
        )

    def _alike(
        self, blocks: Iterator[Block]
    ) -> Iterator[tuple[tuple[str, ...], Sequence[int], Sequence[Row]]]:
        """Each stretch of rows that have the same columns, after those."""
        for numbers, records in blocks:
            for column in self._lists:
                records = [r | {column: printed_lists.read(r.get(column))} for r in records]
            start = 0
            for names, alike in itertools.groupby(map(tuple, records)):
                part = slice(start, start := start + len(list(alike)))
                yield names, numbers[part], records[part]

    def _read_alike(
        self, names: tuple[str, ...], numbers: Sequence[int], rows: Sequence[Row]
    ) -> Iterator[tuple[int, Values]]:
        if names not in self._plans:
            if len(self._plans) >= _PLANS:
                self._plans.clear()
            self._plans[names] = self._plan(names, self.place(numbers[0]))
            self._warn_of_rivals(names, self._plans[names].fields)
        plan = self._plans[names]
        column = response_lists.listing_column(plan.fields)
        if column and list in {type(row[column]) for row in rows}:
            return self._attempts(plan, numbers, rows)
        return zip(numbers, self._values(plan, numbers, rows), strict=True)

    def _attempts(
        self, plan: _Plan, numbers: Sequence[int], rows: Sequence[Row]
    ) -> Iterator[tuple[int, Values]]:
        for number, row in zip(numbers, rows, strict=True):
            found = response_lists.attempts_in(row, plan.fields, plan.people, self.place(number))
            attempts, parts = zip(*found, strict=True)
            read = self._values(plan, [number] * len(parts), parts)
            for attempt, values in zip(attempts, read, strict=True):
                if attempt is not None and "attempt" not in self.by_row_order:
                    values.attempt = attempt
                yield number, values

    def _values(self, plan: _Plan, numbers: Sequence[int], rows: Sequence[Row]) -> list[Values]:
        names = rows[0].keys()
        cells = dict(zip(names, zip(*map(dict.values, rows), strict=True), strict=True))
        parts: dict[str, Iterable[Any]] = {
            field: self._parsed(FIELDS[self.kind][field], column, cells[column], numbers)
            for field, column in plan.fields.items()
        }
        parts["columns"] = [plan.fields] * len(rows)
        if plan.options:
            parts["options"] = ([row[column] for column in plan.options] for row in rows)
        if plan.people:
            parts["people"] = ({column: row[column] for column in plan.people} for row in rows)
        if plan.unknown or "extra" in parts:
            parts["extra"] = map(partial(self._extra, plan), numbers, rows)
        absent = itertools.repeat(None)
        read = list(map(Values, *[parts.get(field, absent) for field in Values.__struct_fields__]))
        for field, loser in plan.rivals:
            for number, values, cell in zip(numbers, read, cells[loser], strict=True):
                if rival_columns.differ(field, values, cell):
                    cause = rival_columns.refusal(field, plan.fields, loser)
                    raise InputError(f"{self.place(number)}: {cause}")
        return read

    def _parsed(
        self, field: Field, column: str, cells: Sequence[Any], numbers: Sequence[int]
    ) -> Iterable[Any]:
        if field.parse is None:
            return cells
        types = set(map(type, cells)) - {type(None)}
        if types <= {field.clean}:
            return cells
        cell = None
        try:
            # Equal cells of different types, such as 1 and true, need not mean the same.
            if len(types) > 1 or types & {list, dict}:
                return [None if (cell := one) is None else field.parse(cell) for one in cells]
            distinct = dict.fromkeys(cells)
            for cell in distinct:
                distinct[cell] = None if cell is None else field.parse(cell)
        except ValueError as error:
            at = next(at for at, one in enumerate(cells) if one is cell)
            raise bad_cell(self.place(numbers[at]), column, cell, error) from None
        if len(distinct) == 1:
            return [*distinct.values()] * len(cells)
        return map(distinct.__getitem__, cells)

    def _extra(self, plan: _Plan, number: int, row: Row) -> Json | None:
        """The unknown columns, with those that a release's table packs into one."""
        unknown = {column: row[column] for column in plan.unknown}
        if self.table.typed_by_hand:
            unknown = {column: cell for column, cell in unknown.items() if cell is not None}
        packed = row[plan.fields["extra"]] if "extra" in plan.fields else None
        if isinstance(packed, str) and packed.startswith("{"):
            packed = decode_json(packed.encode(), self.file, self.place(number))
        if packed is not None:
            unknown |= packed if isinstance(packed, dict) else {"extra": packed}
        return unknown or None

    def _plan(self, names: tuple[str, ...], place: str) -> _Plan:
        fields = self._resolve(names, place)
        options = _option_columns(names, fields) if "options" in FIELDS[self.kind] else ()
        people = self._people(names, fields)
        known = {*fields.values(), *options, *people}
        rivals = tuple(
            (field, loser)
            for field, losers in rival_columns.rivals(names, self.kind, fields).items()
            for loser in (losers if field not in self.mapped else ())
            if not rival_columns.is_settled(field, self.kind, fields, loser)
        )
        unknown = tuple(name for name in names if name not in known)
        return _Plan(fields, unknown, options, people, rivals)

    def _resolve(self, names: tuple[str, ...], place: str) -> dict[str, str]:
        usable = (name for name in names if name not in self._not_keys)
        try:
            return columns.resolve(usable, self.kind, self._mapping)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None

    def _printed_lists(self) -> list[str]:
        if self.kind not in ("item", "generation"):
            return []
        rows = [row for _, row in itertools.islice(self.table.rows(quiet=True), SAMPLE_ROWS)]
        try:
            return printed_lists.columns_of_lists(rows, self.kind, self.fields, self._mapping)
        except InputError as error:
            raise InputError(f"{self.file.name}: {error}") from None

    def _beside_the_key(self) -> list[str]:
        """Columns that lose to the key in some row. They do not stand in where a row lacks it."""
        losers = rival_columns.rivals(self.columns, self.kind, self.fields).get("answer")
        if not losers:
            return []
        rows = itertools.islice(self.table.rows(quiet=True), SAMPLE_ROWS)
        beside = {column for _, row in rows if self.fields["answer"] in row for column in row}
        return [column for column in losers if column in beside]

    def _warn_of_rivals(self, names: tuple[str, ...], fields: Mapping[str, str]) -> None:
        for field, losers in rival_columns.rivals(names, self.kind, fields).items():
            if field not in self.mapped:
                self.file.warn(rival_columns.warning(field, fields, losers))

    def _people(self, names: tuple[str, ...], fields: Mapping[str, str]) -> tuple[str, ...]:
        if "verdict" not in FIELDS[self.kind]:
            return ()
        return tuple(
            name
            for name in names
            if columns.PERSON_COLUMN.fullmatch(normal_name(name)) and name not in fields.values()
        )


def sampled_columns(table: Table) -> tuple[str, ...]:
    """The columns of the first rows, since JSON rows may leave out what they lack."""
    rows = itertools.islice(table.rows(quiet=True), SAMPLE_ROWS)
    names = dict.fromkeys(column for _, row in rows for column in row)
    first = {normal_name(column): column for column in reversed(names)}
    own = set(table.columns)
    return tuple(name for name in names if name in own or first[normal_name(name)] == name)


def bad_cell(place: str, column: str, value: Any, cause: ValueError) -> InputError:
    shown = repr(value) if len(repr(value)) <= 60 else f"{repr(value)[:60]}..."
    return InputError(
        f"{place}: {shown} in the column {column!r} {cause}. "
        "Correct the cell; or if the column means something else, see --map and --dry-run."
    )


def no_such_column(wanted: str, names: tuple[str, ...]) -> str:
    close = get_close_matches(wanted, names, 1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are: {', '.join(names[:30])}."
    return f"it has no column {wanted!r}. {hint}"


def _option_columns(names: tuple[str, ...], fields: Mapping[str, str]) -> tuple[str, ...]:
    """The columns that hold one option each, if they count up from A, 0 or 1."""
    places = {}
    for column in () if "options" in fields else names:
        match = columns.OPTION_COLUMN.fullmatch(normal_name(column))
        if match and column not in fields.values():
            mark = match[1] or match[2]
            places[int(mark) if mark.isdigit() else ord(mark) - ord("a")] = column
    order = sorted(places)
    if len(order) < 2 or order[0] > 1 or order[-1] - order[0] != len(order) - 1:
        return ()
    return tuple(places[at] for at in order)
