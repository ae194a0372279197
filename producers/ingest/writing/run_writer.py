"""Fills the slots of one imported run, and counts what was new."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from ledger.errors import ConflictError, InputError
from ledger.log.entry import Entry, RunEvent
from ledger.producers.ingest.held import Held
from ledger.producers.ingest.spilling import SpillingDict
from ledger.producers.ingest.writing import corrections
from ledger.producers.ingest.writing.context import Context
from ledger.producers.ingest.writing.replacements import Amendment, Replacements
from ledger.producers.ingest.writing.report import RecordedRun
from ledger.schemas.base import Data, Json, question_key
from ledger.schemas.evidence import Annotation, Conversion, Item, Selection, Verdict

_REVIVABLE = ("superseded", "retracted")
_QUEUED = 256


class Brought(Struct, gc=False):
    """A question that a run holds. `correction` is the annotation that gave it its present key."""

    selection: Entry
    item: Entry
    correction: Entry | None = None


class RunWriter:
    """`questions` writes the implicit set of a run that brings its own questions."""

    def __init__(
        self,
        context: Context,
        replacements: Replacements,
        run: RunEvent,
        *,
        new: bool,
        questions: "RunWriter | None" = None,
    ) -> None:
        self._context, self._tx = context, context.tx
        self._replacements = replacements
        self.run, self.new, self.questions = run, new, questions
        self.size: int | None = None  # how many questions its files say that it was asked
        self.added: Counter[str] = Counter()
        self._unchanged: Counter[str] = Counter()
        self.superseded: Counter[str] = Counter()
        self._brought = SpillingDict[str, tuple[int, Brought]]()
        self._queue: list[tuple[Data, Entry, str]] = []

    @property
    def holder(self) -> RunEvent:
        """The run that holds the selections of this one's own questions."""
        return (self.questions or self).run

    def add(
        self,
        data: Data,
        inputs: tuple[Entry, ...] = (),
        place: str = "",
        key: str | None = None,
        *,
        repeats: bool = False,
        extends: bool = False,
    ) -> Entry:
        """Fill a slot under the slot rules and --supersede. `place` is the row, for messages.

        `repeats` says that the format gives an event several times, which is then no oddity.
        `extends` says that `data` only adds to what the slot holds, so it needs no --supersede.
        """
        tx = self._tx
        self._context.catch_up()
        size = tx.batches.size
        try:
            entry = tx.append(data, run=self.run, inputs=inputs, key=key, supersede=extends)
        except ConflictError:
            entry = self._settle(data, inputs, place, key)
        except InputError as error:
            raise InputError(f"{place}: {error}. Correct the row.") from None
        else:
            if entry.status in _REVIVABLE:
                entry = self._settle(data, inputs, place, key, entry)
        if entry.position >= size:
            self.added[data.kind] += 1
            if entry.replaces is not None:
                self.superseded[data.kind] += 1
                self._replacements.note(entry.replaces)
            if inputs and inputs[0].status != "live":
                subject = f"{inputs[0].kind} is {inputs[0].status}"
                self._context.warn(f"its {subject}, so this {data.kind} will not count", place)
        elif entry.position >= self._context.start:
            if not repeats:
                self._context.warn(f"the same {data.kind} again is recorded once", place)
        else:
            self._unchanged[data.kind] += 1
            self._replacements.given_again[entry.position] = True
            if not entry.live:
                how = "" if entry.status == "erased" else " without --supersede"
                message = f"this {data.kind} was {entry.status} and is not revived{how}"
                self._context.warn(message, place)
        return entry

    def add_soon(self, data: Data, subject: Entry, place: str) -> None:
        """As `add`, by the next `catch_up` of the context. Many together cost less."""
        queue = self._queue
        if not queue or len(queue) >= _QUEUED or type(data) is not type(queue[0][0]):
            self._context.catch_up()
            self._context.waiting, queue = self._write_queue, self._queue
        queue.append((data, subject, place))

    def _write_queue(self) -> None:
        queue, self._queue = self._queue, []
        data, subjects, _ = zip(*queue, strict=True)
        live = all(subject.status == "live" for subject in subjects)
        if live and len(queue) > 1 and self._tx.append_new(data, self.run, subjects):
            self.added[data[0].kind] += len(queue)
            return
        for each, subject, place in queue:
            self.add(each, (subject,), place)

    def question(
        self,
        item: Item,
        extra: Json | None = None,
        place: str = "",
        key: str | None = None,
        cluster: str | None = None,
    ) -> Brought:
        """Bring an item into the run. It may come again, as it does with every attempt.

        `extra` is published with any run on these questions, so it holds nothing of this one.
        """
        if self.questions is not None:
            return self.questions.question(item, extra, place, key, cluster)
        key = key or question_key(item.question_id)
        content = hash((repr(extra or None), *_hashable(item)))
        if before := self._brought.get(key):
            if before[0] == content:
                return before[1]
            raise InputError(
                f"{place}: question {key} differs from an earlier row with the same id. Name a "
                "column of unique ids with --map question_id=COLUMN, or have the rows numbered "
                "with --map 'question_id=#'."
            )
        self._context.catch_up()
        held, selection = self._standing(key), Selection(extra or None, cluster)
        old = held.item if held and held.item_entry.live else None
        if held and old and (old.question, old.options) == (item.question, item.options):
            brought = self._amend(held, old, item, selection, place)
        else:
            brought = self._select(item, selection, place, key)
        self._brought[key] = content, brought
        return brought

    def conversion(self, data: Conversion, selection: Entry, place: str) -> None:
        held = self._standing(selection.key)
        old = held.conversion if held else None
        if not (held and old) or _as_asked(old) != _as_asked(data):
            self.add_soon(data, selection, place)
            return
        erratum = self._erratum(held, corrections.of_conversion(old, data))
        if erratum is not None:
            data = replace(data, reference_answer=old.reference_answer)
        entry = self.add(replace(data, amends=True), (selection,), place)
        if entry.replaces is not None:
            self._note(held, [], rekeyed=old.reference_answer != data.reference_answer)
        if erratum is not None:
            self._correct(erratum, entry, selection.key, place)

    def _standing(self, key: str) -> Held | None:
        """The question that an earlier command left in a slot, if it is live."""
        if self.new:
            return None
        self._context.catch_up()
        held = self._context.catalogue(self.run).get(key)
        return (
            held if held and held.entry.live and held.entry.position < self._context.start else None
        )

    def _select(self, item: Item, selection: Selection, place: str, key: str) -> Brought:
        try:
            entry = self._tx.append(item)
        except InputError as error:
            raise InputError(f"{place}: {error}. Correct the row.") from None
        return Brought(self.add(selection, (entry,), place, key), entry)

    def _amend(self, held: Held, old: Item, item: Item, given: Selection, place: str) -> Brought:
        """Record a row that asks the recorded question, whatever else it changes."""
        key, extra = held.entry.key, self._tx.filtered(given).extra or {}
        held_extra = self._context.public_columns(held.extra)
        erratum = self._erratum(held, corrections.of_item(old, item))
        if erratum is not None and erratum.error_type != "ok":
            item, extra = corrections.with_key_of(old, held_extra, item, extra)

        def changed() -> list[str]:
            return corrections.differing(old, item) + corrections.differing(held_extra, extra)

        same = (old, held_extra) == (item, extra)
        selection = Selection(extra or None, given.cluster, held.amends if same else True)
        if given.cluster != held.cluster:
            selection.amends = True
        try:
            brought = self._select(item, selection, place, key)
        except ConflictError:
            raise ConflictError(
                f"{place}: question {key} of run {self._context.known_as(self.run)!r} is recorded "
                f"with another {', '.join(dict.fromkeys(changed())) or 'cluster'}. Add --supersede "
                "to apply the change, or record this as another run with --run."
            ) from None
        if brought.selection.replaces is not None:
            self._note(held, changed(), rekeyed=old.key != item.key)
        if erratum is not None:
            brought.correction = self._correct(erratum, brought.item, key, place)
        return brought

    def _note(self, held: Held, fields: list[str], *, rekeyed: bool) -> None:
        self._replacements.amended[held.entry.position] = Amendment(fields, rekeyed)
        if rekeyed and (erratum := self._last_erratum(held.entry.key)):
            self._replacements.old_errata.append(erratum)

    def _last_erratum(self, key: str) -> Entry | None:
        last = self._tx.slot(self.run, "annotation", key)
        return last if last and last.live else None

    def _erratum(self, held: Held, label: Annotation | None) -> Annotation | None:
        """`label`, if the key is to be corrected by it and not in place."""
        if label is None or self._last_erratum(held.entry.key):
            return label
        return (
            label
            if label.error_type != "ok" and self._context.earlier.key_is_fixed(held.entry)
            else None
        )

    def _correct(self, label: Annotation, subject: Entry, key: str, place: str) -> Entry | None:
        """Record a changed key as a correction, or take one back if the row has the old key.

        Gives the correction under which the row's verdicts were given, if there is one.
        """
        last, corrects = self._tx.slot(self.run, "annotation", key), label.error_type != "ok"
        if last and last.live and self._tx.read(last).data == label:
            return last if corrects else None
        if not self._context.options.supersede:
            if corrects:
                raise ConflictError(
                    f"{place}: question {key} of run {self._context.known_as(self.run)!r} is "
                    "recorded with another key. Add --supersede to record this one as a correction."
                )
            self._context.warn("this key was corrected since, and the correction stands", place)
            return None
        self._context.warn(corrections.EXPLANATION, place)
        if last is not None:
            self._replacements.note(last)
        self.added["annotation"] += 1
        entry = self._tx.append(label, run=self.run, inputs=(subject,), key=key, replaces=last)
        return entry if corrects else None

    def _settle(
        self,
        data: Data,
        inputs: tuple[Entry, ...],
        place: str,
        key: str | None,
        known: Entry | None = None,
    ) -> Entry:
        """A slot holds something else, or it held this event, as `known`, and no longer does."""
        tx = self._tx
        data = tx.filtered(data, self.run)
        key = key or data.slot_key(inputs[0].key if inputs else "") or ""
        last = tx.slot(self.run, getattr(data, "slot", data.kind), key)
        assert last is not None
        if last.position >= self._context.start:
            raise ConflictError(
                f"{place}: {data.kind} {key} differs from an earlier row of this input. Remove "
                f"one, or tell them apart: {_TELL_APART.get(data.kind, 'give each its own id')}."
            ) from None
        if isinstance(data, Verdict) and len(inputs) == 1:
            inputs += corrections.behind_regrading(self._context, inputs[0], last)
        for form, sources in self._forms(data, inputs) if last.kind != "failure" else ():
            with suppress(ConflictError):
                known = tx.append(form, run=self.run, inputs=sources, key=key)
                if known.status not in _REVIVABLE:
                    return known
        if self._context.options.supersede:
            return tx.append(data, run=self.run, inputs=inputs, key=key, replaces=last)
        if known is None:
            raise ConflictError(
                f"{place}: {data.kind} {key!r} of run {self._context.known_as(self.run)!r} is "
                f"already recorded with other content (event {last.id[:12]}). Add --supersede to "
                "replace it, or record this as another run with --run."
            ) from None
        return known

    def _forms(
        self, data: Data, inputs: tuple[Entry, ...]
    ) -> Iterator[tuple[Data, tuple[Entry, ...]]]:
        """The events that this row would have been recorded as, before or after an amendment."""
        forms = [data]
        if isinstance(data, Selection | Conversion):
            forms.append(replace(data, amends=not data.amends))
        while True:
            yield from ((form, inputs) for form in forms)
            if not inputs or inputs[0].kind not in ("selection", "conversion"):
                return
            subject = self._tx.read(inputs[0])
            if not (subject.data and subject.data.amends and subject.envelope.supersedes):
                return
            inputs = (self._tx.find(subject.envelope.supersedes), *inputs[1:])

    def summary(self) -> RecordedRun:
        """What happened to the run, and to the questions that it brought."""
        plan = self.run.data
        writers = [writer for writer in (self.questions, self) if writer]
        on = next((run for run in self._tx.runs.values() if run.id == plan.on), None)
        return RecordedRun(
            name=plan.name,
            id=self.run.id,
            type=plan.type,
            new=self.new,
            on=self._context.known_as(on) if on and not plan.own_questions else None,
            model=plan.model,
            added=dict(sum((writer.added for writer in writers), Counter())),
            unchanged=dict(sum((writer._unchanged for writer in writers), Counter())),
            superseded=dict(sum((writer.superseded for writer in writers), Counter())),
        )


_TELL_APART = {
    "generation": "add an attempt column, or number them in order with --map 'attempt=#'",
    "verdict": "add an attempt or a judge column, or number them with --map 'attempt=#'",
    "annotation": "add an annotator column",
}


def _as_asked(conversion: Conversion) -> tuple[str | None, bool]:
    return conversion.open_question, conversion.convertible


def _hashable(item: Item) -> tuple[object, ...]:
    fields = (item.question_id, item.question, item.answer, item.reference_answer, item.category)
    return (*fields, item.task, item.language, *(item.options or ()))
