"""Rows of items, conversions and annotations as events, and what every kind of row shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ledger.errors import InputError
from ledger.log.entry import Entry, RunEvent
from ledger.producers.files import cells
from ledger.producers.files.input_file import InputFile
from ledger.producers.ingest.held import Held
from ledger.producers.ingest.rows import answer_keys, labels, question_texts
from ledger.producers.ingest.rows.answer_keys import Key, Keys, Options, accepted
from ledger.producers.ingest.rows.item_rows import ItemRows
from ledger.producers.ingest.rows.question_texts import agrees, folded, given, text_in, wordings
from ledger.producers.ingest.rows.row_ids import RowIds
from ledger.producers.ingest.rows.sheet import Sheet, bad_cell
from ledger.producers.ingest.rows.values import Values
from ledger.producers.ingest.writing import joins, subjects
from ledger.producers.ingest.writing.job import Job
from ledger.producers.ingest.writing.joins import Join, Match
from ledger.producers.ingest.writing.run_writer import Brought, RunWriter
from ledger.schemas.base import Json, escape, question_key, unescape
from ledger.schemas.evidence import Annotation, Conversion, Item
from ledger.schemas.runs import Run, RunType


@dataclass
class Target:
    """One run that tables go to."""

    name: str
    sheets: list[Sheet]
    # What the rows or the file's name say: the model, and for verdicts the run that answered.
    model: str | None = None
    answered: str | None = None
    # Verdicts that the run that answered brought itself.
    source: bool = False
    settings: Json | None = None
    partitions: dict[str, dict[str, None]] = field(default_factory=dict)
    # The values by which the rows of its sheets come here and not to another run.
    route: dict[str, str | None] = field(default_factory=dict)

    @property
    def files(self) -> list[InputFile]:
        return [sheet.file for sheet in self.sheets]

    @cached_property
    def ids(self) -> RowIds:
        return RowIds(several_files=len(self.sheets) > 1)

    def rows(self) -> Iterator[tuple[Sheet, int, Values]]:
        """A look ahead at all of its rows."""
        for sheet in self.sheets:
            for number, values in sheet.ahead():
                if all(values.cell(name) == value for name, value in self.route.items()):
                    yield sheet, number, values

    def has_several(self, name: str) -> bool:
        return len({value for sheet in self.sheets for value in sheet.distinct(name)}) > 1


class Named(NamedTuple):
    """A row, with the question and the attempt that it names.

    One that is known by its question's and response's text has the attempts `matched` so far.
    """

    values: Values
    name: subjects.Name
    attempt: int = 0
    matched: set[tuple[object, ...]] | None = None


class Loader(ABC):
    """Loads one table's rows into one run. `sample` holds the first few."""

    writer: RunWriter

    def __init__(self, job: Job, sheet: Sheet, target: Target, sample: list[Values]) -> None:
        self.job, self.sheet, self.target, self.sample = job, sheet, target, sample
        self._by_text: dict[str, dict[str, list[Held]]] = {}
        self.start()

    @abstractmethod
    def start(self) -> None:
        """Open the run."""

    @abstractmethod
    def add(self, number: int, values: Values) -> str:
        """Append a row's events, and give the key of its question."""

    def finish(self) -> None:  # noqa: B027
        """Check what only all the rows together show."""

    def open(
        self, run_type: RunType, on: RunEvent | None, suffix: str = "", **plan: Any
    ) -> RunWriter:
        run = Run(self.target.name + suffix, run_type, on=on.id if on else None, **plan)
        return self.job.open_run(run, self.target.files)

    def named(self, sheet: Sheet, number: int, values: Values, ids: RowIds) -> Named:
        question_id = values.question_id
        if question_id is None:
            question_id = ids.of(sheet, number, values, values.category)
        return Named(values, (question_id, values.task, values.language))

    def join(self, suits: Callable[[RunEvent], bool]) -> Join:
        return Join(self.job, self.target.name, self.sheet.file.name, suits)

    def shown_run(self, join: Join, target: Target) -> RunEvent | None:
        """The run that the rows refer to, if the user or the rows show one."""
        ids = RowIds(several_files=len(self.target.sheets) > 1, quiet=True)
        rows = (
            (sheet.place(number), self.named(sheet, number, values, ids))
            for sheet, number, values in target.rows()
        )
        run = join.choose(rows, self.match)
        if run and run.data.type == "conversion" and run.data.on and join.by_ids_alone:
            # A question and its rewrite have the same id.
            raise join.several([run, subjects.run_with_id(self.job, run.data.on)])
        return run

    def required_run(self, suits: Callable[[RunEvent], bool], remedy: str = "") -> RunEvent:
        join = self.join(suits)
        if run := self.shown_run(join, self.target):
            return run
        raise join.refusal(remedy)

    def match(self, run: RunEvent, row: Named) -> Match | str:
        """The question of `run` that a row is about; or else why there is none."""
        values = row.values
        name = self.located(run, row)
        entry = subjects.find_slot(self.job, run, subjects.question_kind(run), name)
        held = entry and self.job.catalogue(run).get(entry.key)
        if not held:
            return joins.missing(f"question {name[0]}")
        if not text_in(values) or held.item is None:
            quotes_response = self.sheet.kind == "verdict" and values.response_text
            if not quotes_response and (column := question_texts.column_against(held, values)):
                return f"its {column} is not that of question {held.entry.key}"
            return Match(held.entry.key, "position" if _is_numbered(values) else "id")
        if not (wordings(held) and agrees(held, values)):
            return f"its question is not that of {held.entry.key}"
        return Match(held.entry.key, "text", question_texts.is_as_asked(held, values))

    def located(self, run: RunEvent, row: Named) -> subjects.Name:
        """A row without an id is found by its text, wherever the run `run` has that."""
        text = text_in(row.values)
        if not (text and (_is_numbered(row.values) or row.matched is not None)):
            return row.name
        entry = subjects.find_slot(self.job, run, subjects.question_kind(run), row.name)
        held = entry and self.job.catalogue(run).get(entry.key)
        if held and agrees(held, row.values):
            return row.name
        if run.id not in self._by_text:
            index = self._by_text[run.id] = {}
            for held in self.job.catalogue(run):
                for wording in set(map(folded, wordings(held))):
                    index.setdefault(wording, []).append(held)
        found = [h for h in self._by_text[run.id].get(folded(text), ()) if agrees(h, row.values)]
        return (unescape(found[0].entry.key), None, None) if len(found) == 1 else row.name

    def subject(self, run: RunEvent, number: int, values: Values) -> Entry:
        """The selection or conversion that a row refers to."""
        if values.question_id is None:
            name = self.located(run, self.named(self.sheet, number, values, self.target.ids))
        else:
            name = values.question_id, values.task, values.language
        kind = subjects.question_kind(run)
        entry = subjects.find_slot(self.job, run, kind, name)
        if entry is None or entry.kind == "failure":
            place = self.sheet.place(number)
            error = subjects.refers_to_nothing(self.job, place, run, kind, f"question {name[0]}")
            raise InputError(f"{error}{self.own_questions_remedy()}")
        return entry

    def own_questions_remedy(self) -> str:
        fields = self.sheet.fields.keys()
        answers = not fields.isdisjoint(("response_text", "pred"))
        asks = not fields.isdisjoint(("question", "prompt", "answer", "reference_answer"))
        if not (answers and asks) or self.job.options.kind == "verdict":
            return ""
        instead = " in place of --on" if self.job.options.on else ""
        return f" To keep the table's questions, start a new run with --own-questions{instead}."

    def check_copies(self, held: Held, number: int, values: Values) -> None:
        """Columns that repeat the question are not stored again, unless they say otherwise."""
        item = held.item
        if item is None:
            return
        if not agrees(held, values):
            run = self.job.known_as(held.entry.run) if held.entry.run else ""
            known = f"the one that the run {run!r} holds as {held.entry.key}"
            place = self.sheet.place(number)
            if not question_texts.same_options(held, question_texts.options_in(values)):
                raise InputError(
                    f"{place}: its options, or their order, are not those of {known}. Name "
                    f"another run with --on.{self.own_questions_remedy()}"
                )
            # A prompt may translate or reword its question, but then an id must tie the two.
            by_id = not _is_numbered(values) or "question_id" in self.sheet.by_row_order
            if given(values.question) or not by_id:
                raise InputError(
                    f"{place}: its question is not {known}. Name the column of ids with --map "
                    f"question_id=COLUMN, or another run with --on.{self.own_questions_remedy()}"
                )
            self.sheet.file.warn(f"the prompt does not quote its question in {run!r}", place)
        category = values.category
        if category and cells.normal_name(category) != cells.normal_name(item.category or ""):
            self.keep_differing("category", number, values)

    def keep_differing(self, name: str, number: int, values: Values) -> None:
        column = values.columns.get(name, name)
        values.keep_fields(name)
        message = f"{column} is not what the ledger has for this row; it is kept as an extra column"
        self.sheet.file.warn(message, self.sheet.place(number))

    def text_of(self, name: str, number: int, values: Values) -> str | None:
        try:
            return accepted(values.cell(name))
        except ValueError as error:
            column = values.columns[name]
            raise bad_cell(self.sheet.place(number), column, values.cell(name), error) from None

    @cached_property
    def _items(self) -> ItemRows:
        return ItemRows(self.sheet, self.target.ids, self.job.options.keys)

    @cached_property
    def _qualified(self) -> tuple[bool, bool]:
        return self.target.has_several("task"), self.target.has_several("language")

    def bring(self, number: int, values: Values) -> tuple[Item, Brought]:
        """Add the row's own item to the run."""
        item, extra = self._items.read(number, values)
        return item, self.writer.question(item, extra, self.sheet.place(number), self._key(item))

    def _key(self, item: Item) -> str:
        by_task, by_language = self._qualified
        if not self.writer.new and (item.task or item.language):
            # A run that grows may gain its second task or language only now.
            catalogue = self.job.catalogue(self.writer.run)
            for key in subjects.possible_keys((item.question_id, item.task, item.language)):
                held = catalogue.get(key)
                if held and held.item is None:
                    return key
                if held and held.item and _same_part(held.item, item):
                    return key
            if first := self._first_item:
                by_task = by_task or first[1].task != item.task or first[0][0]
                by_language = by_language or first[1].language != item.language or first[0][1]
        task, language = item.task if by_task else None, item.language if by_language else None
        return question_key(item.question_id, task, language)

    @cached_property
    def _first_item(self) -> tuple[tuple[bool, bool], Item] | None:
        """Whether the run's first key holds the task and the language, and that key's item."""
        for event in self.job.tx.events(self.writer.holder, ["selection"], newest=False):
            held = self.job.catalogue(self.writer.run).get(event.envelope.key)
            if held and (item := held.item):
                parts = held.entry.key.removesuffix(escape(str(item.question_id)))
                by_task = parts.startswith(escape(f"{item.task}/"))
                return (by_task, parts.endswith(escape(f"{item.language}/"))), item
        return None


def _same_part(one: Item, other: Item) -> bool:
    return (one.task, one.language) == (other.task, other.language)


def _is_numbered(values: Values) -> bool:
    return values.question_id is None and values.key is None


class ItemLoader(Loader):
    def start(self) -> None:
        if all(not given(values.question) for _, _, values in self.target.rows()):
            raise InputError(
                f"{self.sheet.file.name}: no row has a question. Fill them in, or name their "
                "column with --map question=COLUMN."
            )
        self.writer = self.open("items", None)

    def add(self, number: int, values: Values) -> str:
        return self.bring(number, values)[1].selection.key


class ConversionLoader(Loader):
    def start(self) -> None:
        def suits(run: RunEvent) -> bool:
            return run.data.on is None and run.data.type != "conversion"

        self._on = self.required_run(suits)
        self.writer = self.open("conversion", self._on, model=self.target.model)

    def add(self, number: int, values: Values) -> str:
        selection, place = self.subject(self._on, number, values), self.sheet.place(number)
        repeats = values.category or values.question
        if repeats and (held := self.job.catalogue(self._on).get(selection.key)):
            self.check_copies(held, number, values)
        values.keep_fields("question")
        question = values.open_question if (values.open_question or "").strip() else None
        convertible = bool(question) if values.convertible is None else values.convertible
        if convertible and question is None:
            raise InputError(
                f"{place}: the row is convertible but has no open_question. Fill it in, or set "
                "convertible to false."
            )
        conversion = Conversion(
            convertible=convertible,
            open_question=question,
            reference_answer=self.text_of("reference_answer", number, values),
            reason=values.reason,
            score=values.score,
            model=values.model,
            tokens_in=values.tokens_in,
            tokens_out=values.tokens_out,
            extra=values.extra,
        )
        self.writer.conversion(conversion, selection, place)
        return selection.key


class AnnotationLoader(Loader):
    def start(self) -> None:
        self._on = self.required_run(subjects.holds_questions)
        self.writer = self.open("annotation", self._on)

    def add(self, number: int, values: Values) -> str:
        key, place = self.subject(self._on, number, values).key, self.sheet.place(number)
        held = self.job.catalogue(self._on).get(key)
        assert held is not None
        self.check_copies(held, number, values)
        values.keep_fields("question")
        converted = held.entry.kind == "conversion"
        correct = self.text_of("correct_answer", number, values)
        error_type = values.error_type
        if "error_type" not in self.sheet.fields and correct is not None:
            error_type = "wrong_groundtruth"
        if error_type is None:
            self.sheet.file.warn("the row has no error_type and was skipped", place)
            return key
        if error_type == "wrong_groundtruth" and correct and held.item and not converted:
            correct = self._letter(correct, held.item, place)
        annotator = values.annotator or self.target.model
        label = Annotation(
            error_type=error_type,
            correct_answer=correct,
            source=values.source,
            potential_reason=values.potential_reason,
            annotator=annotator,
            extra=values.extra,
        )
        slot = key if annotator is None else f"{key}:{escape(annotator)}"
        self.writer.add(label, (held.entry if converted else held.item_entry,), place, slot)
        return key

    def _letter(self, correct: str, item: Item, place: str) -> str:
        if not item.options:
            return (item.answer and labels.as_letter(correct)) or correct
        options, chosen = Options(item.options), answer_keys.chosen_reading(self.job.options.keys)
        if letter := answer_keys.letter_of(correct, options, chosen or self._reading):
            return letter
        cause = answer_keys.not_a_key(options, chosen)
        raise bad_cell(place, self.sheet.fields["correct_answer"], correct, cause)

    @cached_property
    def _reading(self) -> Keys:
        return answer_keys.reading_of(self._corrections())

    def _corrections(self) -> Iterator[Key]:
        ids = RowIds(several_files=len(self.target.sheets) > 1, quiet=True)
        for sheet, number, values in self.target.rows():
            name = self.located(self._on, self.named(sheet, number, values, ids))
            if sheet is self.sheet and values.error_type in (None, "wrong_groundtruth"):
                entry = subjects.find_slot(self.job, self._on, "selection", name)
                held = entry and self.job.catalogue(self._on).get(entry.key)
                correct = self.text_of("correct_answer", number, values)
                if correct and held and held.item and held.item.options:
                    yield Key(sheet.place(number), correct, Options(held.item.options))
