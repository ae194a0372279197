"""The item that a row holds, and what is odd about it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from string import ascii_uppercase
from typing import Any

from ledger.errors import InputError
from ledger.producers.files import cells
from ledger.producers.ingest.rows import answer_keys, labels, rival_columns
from ledger.producers.ingest.rows.answer_keys import Key, Keys, Options, accepted
from ledger.producers.ingest.rows.mmlu_subjects import is_mmlu_table
from ledger.producers.ingest.rows.question_texts import folded, given
from ledger.producers.ingest.rows.row_ids import RowIds
from ledger.producers.ingest.rows.sheet import Sheet, bad_cell
from ledger.producers.ingest.rows.values import Values
from ledger.producers.ingest.spilling import SpillingDict
from ledger.schemas.base import Json
from ledger.schemas.evidence import Item

# Where a table holds both, these unknown columns describe the question and not the attempt.
ITEM_COLUMNS = frozenset({"answer_index", "cot_content", "src", "question_id_src"})
BLANK_QUESTION = "the question is blank, and is recorded as it is"


class Spellings:
    """One spelling for labels that differ only in letter case, spacing or a final period."""

    def __init__(self, sheet: Sheet, field: str, counts: Counter[str] | None = None) -> None:
        self._sheet, self._field = sheet, field
        self._usual: dict[str, str] = {}
        # The commonest wins; among equals, the shortest and then the one in lower case.
        ranked = sorted((counts or {}).items(), key=lambda x: (-x[1], len(x[0]), x[0].swapcase()))
        for label, _ in ranked:
            self._usual.setdefault(folded(label), label)
        self._settled = set(self._usual.values())

    def usual(self, label: str | None, number: int) -> str | None:
        if label is None or label in self._settled:
            return label
        usual = self._usual.setdefault(folded(label), label)
        self._settled.add(usual)
        if usual != label:
            message = f"the {self._field} {label!r} is read as {usual!r}"
            self._sheet.file.warn(message, self._sheet.place(number))
        return usual


class ItemRows:
    def __init__(self, sheet: Sheet, ids: RowIds, keys: str | None) -> None:
        self._sheet, self._ids = sheet, ids
        self._chosen = answer_keys.chosen_reading(keys)
        self._categories = Spellings(sheet, "category", sheet.survey["category"])
        self._seen = SpillingDict[int, int | str]()
        # For each reading, the first pred that fits no other.
        self._telling_preds: dict[Keys, Key] = {}

    def read(self, number: int, values: Values) -> tuple[Item, Json]:
        """The item, and the columns that its selection keeps. Those leave `values.extra`."""
        extra = self._item_columns(values)
        category = self._categories.usual(values.category, number)
        keyed = self._sheet.kind == "generation" and not {"answer", "reference_answer"}.isdisjoint(
            self._sheet.fields
        )
        question_id = self._ids.of(self._sheet, number, values, category, keyed=keyed)
        options = self._cell(number, values, "options", answer_keys.options_of)
        answer = self._cell(number, values, "answer", accepted, keep=extra)
        reference = self._cell(number, values, "reference_answer", accepted, keep=extra)
        letter = self._letter(number, answer, options) if answer is not None else None
        if letter is None and answer is not None:
            if reference is None:
                reference = answer
            else:
                self._require_known_reference(number, values)
                if self._sheet.kind == "item":
                    extra.setdefault(values.columns["answer"], answer)
                else:
                    values.keep_fields("answer")  # it may be the model's
        question = values.question
        if question is None and "question" not in self._sheet.fields:
            question = values.prompt if self._has_one_prompt else None
        item = Item(
            question_id=question_id,
            question=question,
            options=list(options.texts) or None,
            answer=letter,
            reference_answer=reference,
            category=category,
            task=values.task,
            language=values.language,
        )
        for cell in (values.reference_answer, values.answer):
            if isinstance(cell, list) and reference is not None and accepted(cell) == reference:
                item = item.accepting(list(map(cells.as_text, cell)))
        self._report_oddities(number, item, extra)
        return item, extra

    def _item_columns(self, values: Values) -> Json:
        unknown: Json = values.extra or {}
        if self._sheet.kind == "item":
            return dict(unknown)
        own = {name: cell for name, cell in unknown.items() if name.lower() in ITEM_COLUMNS}
        values.extra = {name: unknown[name] for name in unknown if name not in own} or None
        return own

    def _cell(self, number: int, values: Values, field: str, parse: Any, keep: Any = None) -> Any:
        cell = values.cell(field)
        if keep is not None and isinstance(cell, list) and len(cell) > 1:
            keep[values.columns[field]] = cell
        try:
            return parse(cell)
        except ValueError as error:
            column = values.columns.get(field, field)
            raise bad_cell(self._sheet.place(number), column, cell, error) from None

    def _letter(self, number: int, answer: str, options: Options) -> str | None:
        """The letter of the option that a key names; None if it is an answer in words."""
        place, chosen = self._sheet.place(number), self._chosen
        if not options.texts:
            return self._letter_without_options(place, answer)
        meant = answer_keys.letter_of(answer, options, "letter")
        # Only a key that can be more than a letter needs a look at the whole file.
        if chosen or answer_keys.letters_meant(answer, options) != {meant}:
            meant = answer_keys.letter_of(answer, options, self._reading)
        if meant is None and (meant := labels.as_letter(answer)):
            self._sheet.file.warn("the answer lies beyond the last option", place)
        if meant is None:
            cause = answer_keys.not_a_key(options, chosen)
            raise bad_cell(place, self._sheet.fields["answer"], answer, cause)
        return meant

    def _letter_without_options(self, place: str, answer: str) -> str | None:
        if self._chosen is None:
            letter = labels.as_letter(answer)
            return letter if letter and self._keys_are_letters else None
        if self._chosen == "text":
            return None
        if letter := answer_keys.letter_of(answer, Options(ascii_uppercase), self._chosen):
            return letter
        cause = ValueError(f"names no option under --keys {self._chosen}")
        raise bad_cell(place, self._sheet.fields["answer"], answer, cause)

    def predicted_letter(self, pred: str, item: Item, place: str) -> str | None:
        """The option that a prediction names, read as the table's keys are."""
        options = Options(item.options or (ascii_uppercase if self._chosen else ()))
        meant = {
            one: letter
            for one in answer_keys.READINGS[1:]
            if (letter := answer_keys.as_read(pred, options, one))
        }
        if not meant:
            return labels.as_letter(pred)
        reading = self._reading
        if not self._chosen and reading == "letter" and meant.keys() - {"text"}:
            raise answer_keys.ambiguous(Key(place, pred, options), meant, "pred")
        if len(meant) == 1:
            self._telling_preds.setdefault(next(iter(meant)), Key(place, pred, options))
        return answer_keys.letter_of(pred, options, reading) or meant.get("text")

    def check_preds(self) -> None:
        """Refuse preds that only fit as positions counted from another number than the keys."""
        if self._chosen or not self._telling_preds:
            return
        reading, first = self._reading, answer_keys.FIRST_POSITION
        if reading in first and reading not in self._telling_preds:
            for other in first.keys() & self._telling_preds.keys():
                place, pred, _ = self._telling_preds[other]
                raise InputError(
                    f"{place}: the pred {pred!r} counts options from {first[other]}, as all preds "
                    f"could, but the keys count from {first[reading]}. Write both in one way, or "
                    f"add --keys {reading} to count such preds as wrong."
                )

    def _keys(self) -> Iterator[Key]:
        """Cells that cannot be read are left for their own row to report."""
        for number, values in self._sheet.ahead():
            with suppress(ValueError):
                if (answer := accepted(values.answer)) is not None:
                    options = answer_keys.options_of(values.options)
                    yield Key(self._sheet.place(number), answer, options)

    @cached_property
    def _keys_are_letters(self) -> bool:
        """Without options, the answer "e" is a letter only where the other answers are too."""
        return all(labels.as_letter(key.text) or key.options.texts for key in self._keys())

    @cached_property
    def _reading(self) -> Keys:
        sheet = self._sheet
        is_mmlu = is_mmlu_table(sheet.file, sheet.fields, sheet.distinct("category"))
        return self._chosen or answer_keys.reading_of(self._keys(), "from-0" if is_mmlu else None)

    @cached_property
    def _has_one_prompt(self) -> bool:
        """A prompt can stand for the question if it does not vary between attempts."""
        prompts: dict[Any, Any] = {}
        return all(
            prompts.setdefault((row.question_id, row.task, row.language), row.prompt) == row.prompt
            for row in self._sheet.sample
            if row.question_id is not None
        )

    def _report_oddities(self, number: int, item: Item, extra: Json) -> None:
        found = []
        index = extra.get("answer_index")
        position = None if isinstance(index, list | dict | None) else labels.as_index(index)
        if item.answer and position is not None and position != ord(item.answer) - ord("A"):
            found.append("answer and answer_index disagree; answer is used, and both are kept")
        other = item.reference_answer
        if item.answer and other and other != item.answer and _is_other_letter(other, item):
            self._require_named_key(number)
        if "question" in self._sheet.fields and not given(item.question):
            found.append(BLANK_QUESTION)
        if item.answer and answer_keys.is_marked_by_space(item.options or (), item.answer):
            found.append(answer_keys.MARKED_BY_SPACE)
        if item.options is not None and len(item.options) < 2:
            found.append("the question has fewer than two options")
        if given(item.question):
            content = hash((item.question, item.task, item.language, *(item.options or ())))
            if self._seen.setdefault(content, item.question_id) != item.question_id:
                found.append("the question repeats an earlier one under another id; both are kept")
        for message in found:
            self._sheet.file.warn(message, f"{self._sheet.place(number)} id {item.question_id}")

    def _require_known_reference(self, number: int, values: Values) -> None:
        """Beside an answer, a plain `reference` is as often its source as the key."""
        answer, reference = (values.columns[n] for n in ("answer", "reference_answer"))
        named = cells.normal_name(reference) == "reference_answer"
        if named or "reference_answer" in self._sheet.mapped:
            return
        if rival_columns.differ("answer", values, values.reference_answer):
            raise InputError(
                f"{self._sheet.place(number)}: the columns {answer!r} and {reference!r} differ, "
                f"and each could be the key. Choose with --map reference_answer={answer} or --map "
                f"reference_answer={reference}."
            )

    def _require_named_key(self, number: int) -> None:
        if "answer" not in self._sheet.mapped:
            answer, reference = (self._sheet.fields[n] for n in ("answer", "reference_answer"))
            raise InputError(
                f"{self._sheet.place(number)}: {answer!r} and {reference!r} are different letters, "
                f"and either may be the key. Choose with --map answer={answer} or --map "
                f"answer={reference}."
            )


def _is_other_letter(reference: str, item: Item) -> bool:
    return len(reference) == 1 and "A" <= reference <= "J" and reference not in (item.options or ())
