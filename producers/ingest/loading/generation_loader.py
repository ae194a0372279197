"""Rows of generations as events, with the questions and verdicts that came in the same rows."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from string import ascii_uppercase

from ledger.errors import InputError
from ledger.log.entry import Entry, RunEvent
from ledger.producers.ingest.held import Held
from ledger.producers.ingest.loading.attempt_loader import DIGESTS, AttemptLoader
from ledger.producers.ingest.loading.table_loaders import Named
from ledger.producers.ingest.rows import answer_keys, labels
from ledger.producers.ingest.rows.answer_keys import Options
from ledger.producers.ingest.rows.question_texts import given, wordings
from ledger.producers.ingest.rows.same_answer import same_answer
from ledger.producers.ingest.rows.values import Values
from ledger.producers.ingest.writing import subjects
from ledger.producers.ingest.writing.joins import Match
from ledger.producers.ingest.writing.run_writer import RunWriter
from ledger.schemas.evidence import SOURCE_GRADER, Generation, Item, Verdict, Vote

_KEY_FIELDS = ("answer", "reference_answer")
_ITEM_FIELDS = ("options", *_KEY_FIELDS)
_KEY, _NO_KEY = attrgetter(*_ITEM_FIELDS), (None, None, None)


def _has_copies(values: Values) -> bool:
    """Whether the row repeats something of its question."""
    return bool(values.question or values.prompt or values.category or _KEY(values) != _NO_KEY)


def _is_keyed(held: Held) -> bool:
    return bool(held.item and (held.item.answer or held.item.reference_answer))


class GenerationLoader(AttemptLoader):
    def start(self) -> None:
        fields = self.sheet.fields
        self._on = None if self.job.options.own_questions else self._questions_run()
        self.writer = self.open(
            "generation",
            self._on,
            model=self.target.model,
            settings=self.target.settings,
            instrument=self.instrument(),
        )
        self.answering = self.writer.run
        self._scored = not fields.keys().isdisjoint(("verdict", "score", "pred"))
        # How many preds are written otherwise than their key, and one of those.
        self._unlike: Counter[bool] = Counter()
        self._example = ""

    def finish(self) -> None:
        if self._unlike:  # preds were compared with keys
            self._items.check_preds()
        if self.job.options.keys is None and self._unlike[True] > 9 * self._unlike[False]:
            column = self.sheet.fields.get("pred", "pred")
            raise InputError(
                f"{self._example}, and nearly all rows are like it, so they would count as wrong. "
                "If numbers are the positions of options, choose --keys from-0 or --keys from-1. "
                f"If {column!r} holds whole responses, add --map response_text={column} and use "
                "`ledger grade`. To count them as wrong, add --keys letter for keys that are "
                "letters, or else --keys text."
            )

    def _questions_run(self) -> RunEvent | None:
        """The run whose questions these rows answer; None if they bring their own."""
        job, join = self.job, self.join(subjects.holds_questions)
        named = job.options.on or self.target.name in job.tx.runs
        if not named and any(_KEY(values) != _NO_KEY for values in self.sample):
            return None
        on = self.shown_run(join, self.target)
        if on is None and not named and self.target.route:
            # One model may lack some answers, in a table that as a whole has all of a run's ids.
            on = self.shown_run(join, replace(self.target, route={}))
        if on or named:
            return on
        if near := join.nearest:
            self.sheet.file.warn(
                f"the run {job.known_as(near)!r} holds only some of these questions, so they "
                "are recorded as this run's own, without keys"
            )
        elif "question" not in self.sheet.fields:
            asks = any(given(values.prompt) for values in self.sample)
            if not asks and any(map(self._has_questions, join.candidates)):
                raise join.refusal(" If they answer none of these, add --own-questions.")
            self.sheet.file.warn("no run holds these questions, so they are recorded without keys")
        return None

    def _has_questions(self, run: RunEvent) -> bool:
        """Whether a run has more than the bare ids that another table of answers left."""
        return any(wordings(held) or _is_keyed(held) for held in self.job.catalogue(run))

    def match(self, run: RunEvent, row: Named) -> Match | str:
        found = super().match(run, row)
        held = None if isinstance(found, str) else self.job.catalogue(run).get(found.key)
        if isinstance(found, str) or held is None:
            return found
        if held.conversion and not held.conversion.convertible:
            return f"question {found.key} was dropped"
        if run.data.implicit and held.item and not (wordings(held) or _is_keyed(held)):
            return f"question {found.key} is a bare id"
        # Another model's questions without keys give way to the same ones with keys.
        return found._replace(points=found.points + 2 * (found.by == "text" and _is_keyed(held)))

    def add(self, number: int, values: Values) -> str:
        place = self.sheet.place(number)
        item: Item | None = None
        correction = None
        if self._on is None:
            item, brought = self.bring(number, values)
            subject, correction = brought.selection, brought.correction
        else:
            subject = self.subject(self._on, number, values)
            if subject.kind == "conversion" or "pred" in values.columns or _has_copies(values):
                item = self._compare(self._on, subject, number, values)
        if DIGESTS(values) != self.digests:
            self.check_digests(number, values)
        attempt, text = values.attempt, values.response_text
        if attempt is None:
            attempt = self.target.ids.attempt(self.sheet, number, values, subject.key)
        if type(text) is not str:
            only_pred = "response_text" not in self.sheet.fields and "pred" in values.columns
            text = (values.pred or "") if only_pred else self.response(number, values)
        scored = self._scored or values.verdict or values.pred or values.score is not None
        verdict = self._verdict(item, number, values) if scored else None
        if verdict is None and (values.reason or values.judge or values.pred):
            values.keep_fields("reason", "judge", "pred")
        generation = Generation(
            attempt=attempt,
            response_text=text,
            prompt=values.prompt,
            reasoning_text=values.reasoning_text,
            seed=values.seed,
            finish_reason=values.finish_reason,
            prompt_tokens=values.prompt_tokens,
            output_tokens=values.output_tokens,
            reasoning_tokens=values.reasoning_tokens,
            model=None if values.model == self.target.model else values.model,
            prompts=values.prompts,
            template=values.template,
            extra=values.extra,
        )
        if not (verdict or values.people or values.judge):
            self.writer.add_soon(generation, subject, place)
            return subject.key
        # Each judge's row repeats the answer that it is about.
        entry = self.writer.add(generation, (subject,), place, repeats=bool(values.judge))
        if verdict is not None:
            writer = self._panel if "judge" in self.sheet.fields else self.writer
            self.cast(writer, verdict, (entry, correction) if correction else (entry,), place)
        if values.people:
            self.add_people(entry, number, values)
        return subject.key

    def _compare(self, on: RunEvent, subject: Entry, number: int, values: Values) -> Item | None:
        """The item that `pred` is scored against, once the row is known to be about `subject`."""
        held = self.job.catalogue(on).get(subject.key)
        assert held is not None
        if held.conversion and not held.conversion.convertible:
            raise InputError(
                f"{self.sheet.place(number)}: the row refers to question {subject.key}, which the "
                "conversion dropped. Remove the row, or name the run of the items with --on."
            )
        self.check_copies(held, number, values)
        if _KEY(values) == _NO_KEY or held.item is None:
            return held.item
        own, extra = self._items.read(number, values)
        self._check_key(own, held, held.item, number, values)
        if unseen := {name: cell for name, cell in extra.items() if held.extra.get(name) != cell}:
            values.keep(unseen)
        return own if own.answer or own.reference_answer else held.item

    def _check_key(self, own: Item, held: Held, item: Item, number: int, values: Values) -> None:
        """Where a row's key is not its run's, `pred` and `grade` would score different things."""
        rewritten = held.conversion.reference_answer if held.conversion else None
        words = (item.reference_answer, rewritten, item.option(item.answer))
        keys = list(filter(None, [item.answer, *words, *(item.accepted_answers or ())]))
        forms = (own.answer, own.reference_answer, *(own.accepted_answers or ()))
        texts = list(filter(None, forms))
        options = Options(item.options or ())
        agrees = any(
            item.answer in answer_keys.letters_meant(text, options)
            or any(same_answer(text, key) for key in keys)
            for text in texts
        )
        if keys and texts and not agrees:
            unread = [f"--map {name}=" for name in _KEY_FIELDS if values.cell(name) is not None]
            raise InputError(
                f"{self.sheet.place(number)}: its key is {texts[0][:60]!r}, but the run that it "
                f"refers to has {keys[0][:60]!r} for question {held.entry.key}. To use that "
                f"run's keys, add {' '.join(unread)}.{self.own_questions_remedy()}"
            )
        stored = (item.options, item.answer, rewritten or item.reference_answer)
        for name, known in zip(_ITEM_FIELDS, stored, strict=True):
            if getattr(own, name) not in (None, known):
                setattr(values, name, getattr(own, name))
                self.keep_differing(name, number, values)

    def _verdict(self, item: Item | None, number: int, values: Values) -> Verdict | None:
        """What the file itself says of the attempt."""
        vote, score = self.vote_of(values)
        pred = values.pred
        if vote is None and "pred" in values.columns and "verdict" not in self.sheet.fields:
            vote = self._vote_on(pred, item, self.sheet.place(number))
            if vote is None and score is None:
                return None
        judge = SOURCE_GRADER
        if "judge" in self.sheet.fields:
            judge = self.judges.usual(values.judge, number) or self.target.name
        return Verdict(judge, vote, score, extracted=pred, reason=values.reason)

    def _vote_on(self, pred: str | None, item: Item | None, place: str) -> Vote | None:
        if item is None or (item.answer is None and item.reference_answer is None):
            self.sheet.file.warn("there is no key to score pred against", place)
            return None
        if pred is None:
            self.sheet.file.warn("pred is null, which counts as no_answer", place)
            return "no_answer"
        key, chosen = item.answer, answer_keys.chosen_reading(self.job.options.keys)
        if key is None:
            words = item.reference_answer or ""
            by_letter = labels.as_index(words) is not None and bool(labels.as_letter(pred))
            if by_letter and chosen in answer_keys.FIRST_POSITION:
                key = answer_keys.letter_of(words, Options(ascii_uppercase), chosen)
            if key is None:
                self._compared(pred, words, place, unlike=by_letter)
                # GSM8K's key is a worked solution, with the answer after "####".
                keys = item.accepted_answers or [words, words.rpartition("\n####")[2]]
                return "match" if any(same_answer(pred, one) for one in keys) else "no_match"
        letter = self._items.predicted_letter(pred, item, place)
        self._compared(pred, key, place, unlike=letter is None)
        if letter and item.options and ord(letter) - ord("A") >= len(item.options):
            self.sheet.file.warn("pred lies beyond the last option", place)
        return "match" if letter == key else "no_match"

    def _compared(self, pred: str, key: str, place: str, *, unlike: bool) -> None:
        self._unlike[unlike] += 1
        if unlike and not self._example:
            self._example = f"{place}: the pred {pred[:60]!r} is not written like the key {key!r}"

    @cached_property
    def _panel(self) -> RunWriter:
        suffix, by = ("-people", "person") if self.by_people else ("-judges", "model")
        return self.open("grading", self.answering, suffix, graded_by=by)
