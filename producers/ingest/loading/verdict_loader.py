"""Rows of verdicts as events, by model judges or by people."""

from collections import defaultdict
from functools import cached_property

from ledger.errors import InputError
from ledger.log.entry import Entry, RunEvent
from ledger.producers.files import cells
from ledger.producers.ingest.loading.attempt_loader import DIGESTS, AttemptLoader
from ledger.producers.ingest.loading.table_loaders import Named
from ledger.producers.ingest.rows.question_texts import given
from ledger.producers.ingest.rows.row_ids import RowIds
from ledger.producers.ingest.rows.sheet import Sheet
from ledger.producers.ingest.rows.values import Values
from ledger.producers.ingest.writing import joins, subjects
from ledger.producers.ingest.writing.joins import Match
from ledger.schemas.base import unescape
from ledger.schemas.evidence import Verdict


class VerdictLoader(AttemptLoader):
    def start(self) -> None:
        job, target, fields = self.job, self.target, self.sheet.fields
        self._attempts: dict[str, dict[str, list[Entry]]] = {}
        on = job.tx.runs.get(target.answered or "") if job.options.on is None else None
        if on is None or not self._suits(on):
            on = self.required_run(self._suits, self._if_results())
        self.answering = on
        self._voted = not fields.keys().isdisjoint(("verdict", "score"))
        self._differing = 0
        if target.source:
            self.writer = job.open_run(on.data, target.files)
        elif self._voted:
            by = "person" if self.by_people else "model"
            self.writer = self.open("grading", on, graded_by=by, instrument=self.instrument())

    def _if_results(self) -> str:
        fields = self.sheet.fields
        outcome = fields.get("verdict") or fields.get("score")
        if not outcome or "question" not in fields or "response_text" in fields:
            return ""
        return (
            f" It was taken for verdicts because of its column {outcome!r}. If it holds the "
            "responses too, name them with --map response_text=COLUMN; for the questions alone, "
            "add --kind item."
        )

    def _suits(self, run: RunEvent) -> bool:
        return bool(run.data.type == "generation" and self.target.model in (None, run.data.model))

    def named(self, sheet: Sheet, number: int, values: Values, ids: RowIds) -> Named:
        key, attempt = values.key, values.attempt
        if key is not None and (values.question_id is None or "/" in key):
            question, colon, tail = key.strip().rpartition(":")
            if colon and tail.isdecimal():
                attempt = int(tail) if attempt is None else attempt
                return Named(values, (unescape(question), None, None), attempt)
        name = super().named(sheet, number, values, ids).name
        unnumbered = sheet.fields.keys().isdisjoint(("attempt", "key")) and not sheet.by_row_order
        if unnumbered and given(values.question) and isinstance(values.response_text, str):
            return Named(values, name, matched=ids.matched)
        if attempt is None:
            tail = (key or "").removeprefix(f"{name[0]}:")
            in_key = tail != key and tail.isdecimal()
            attempt = int(tail) if in_key else ids.attempt(sheet, number, values, str(name))
        return Named(values, name, attempt)

    def match(self, run: RunEvent, row: Named) -> Match | str:
        generation = self._answer(run, row)
        if generation is None:
            return joins.missing(_described(row))
        found = super().match(subjects.holder_of(self.job, run), row)
        text = row.values.response_text
        if isinstance(found, str):
            return found
        if text is None or isinstance(text, list | dict):
            return Match(found.key, found.by)
        if self._is_other_response(generation, cells.as_text(text)):
            return f"its response is not that of {generation.key}"
        return Match(found.key, "text" if given(cells.as_text(text)) else found.by)

    def _answer(self, run: RunEvent, row: Named) -> Entry | None:
        name = self.located(subjects.holder_of(self.job, run), row)
        if row.matched is not None:
            return self._quoted(run, name, row.values, row.matched)
        entry = subjects.find_slot(self.job, run, "generation", name, f":{row.attempt}")
        return None if entry is None or entry.kind == "failure" else entry

    def _quoted(
        self, run: RunEvent, name: subjects.Name, values: Values, matched: set[tuple[object, ...]]
    ) -> Entry | None:
        """The attempt whose response the row quotes. Equal responses are taken in their order.

        If none has those words, it is the next attempt, while the rows have kept to that order.
        """
        if run.id not in self._attempts:
            by_question = self._attempts[run.id] = defaultdict(list)
            for key, entry in self.job.tx.slots(run, "generation").items():
                by_question[key.rpartition(":")[0]] += [entry] * (entry.kind != "failure")
        own = next(filter(None, map(self._attempts[run.id].get, subjects.possible_keys(name))), [])
        free = [entry for entry in own if (entry.id, values.judge) not in matched]
        found = next(
            (e for e in free if not self._is_other_response(e, values.response_text)), None
        )
        if found is None and free and free == own[-len(free) :]:
            found = free[0]
        if found is not None:
            matched.add((found.id, values.judge))
        return found

    def _is_other_response(self, generation: Entry, text: str) -> bool:
        known = self.job.tx.read(generation).data
        return bool(known) and text.split() != (known.response_text or "").split()

    def add(self, number: int, values: Values) -> str:
        place = self.sheet.place(number)
        generation = self._generation(number, values)
        if values.question or values.category or "response_text" in values.columns:
            self._compare(generation, number, values)
        # The column repeats the generation's, so only a cause other than the usual is looked up.
        if values.finish_reason not in ("stop", None):
            known = self.job.tx.read(generation).data
            if getattr(known, "finish_reason", None) != values.finish_reason:
                self.keep_differing("finish_reason", number, values)
        if values.people:
            self.add_people(generation, number, values)
        if not self._voted:
            return ""
        if DIGESTS(values) != self.digests:
            self.check_digests(number, values)
        vote, score = self.vote_of(values)
        binary = values.verdict_binary
        if binary is not None and vote is not None and binary != (vote == "match"):
            raise InputError(
                f"{place}: verdict is {vote} but verdict_binary is {int(binary)}. Correct one."
            )
        verdict = Verdict(
            judge=self._judge(number, values),
            verdict=vote,
            score=score,
            extracted=values.extracted,
            reason=values.reason,
            reply=values.reply,
            judge_model=values.judge_model,
            tokens_in=values.tokens_in,
            tokens_out=values.tokens_out,
            prompts=values.prompts,
            template=values.template,
            output_mode=values.output_mode,
            reasoning_effort=values.reasoning_effort,
            extra=values.extra,
        )
        self.cast(self.writer, verdict, (generation,), place)
        return ""

    def _generation(self, number: int, values: Values) -> Entry:
        if type(values.question_id) is int and not (values.task or values.language):
            usual = f"{values.question_id}:{values.attempt}"  # all that most rows say
            if values.attempt is not None and values.key in (None, usual) and not values.question:
                entry = self.job.tx.slot(self.answering, "generation", usual)
                if entry and entry.kind == "generation":
                    return entry
        row = self.named(self.sheet, number, values, self.target.ids)
        entry = self._answer(self.answering, row)
        if entry is None:
            what, place = _described(row), self.sheet.place(number)
            raise subjects.refers_to_nothing(self.job, place, self.answering, "generation", what)
        key = values.key
        if key is not None and key != entry.key and key != f"{row.name[0]}:{row.attempt}":
            self.keep_differing("key", number, values)
        return entry

    def _judge(self, number: int, values: Values) -> str:
        judge = values.judge or self.job.options.model or values.judge_model
        if values.model is not None and self.target.model is None:
            if judge is None:
                judge = values.model
            else:
                values.keep_fields("model")
        if judge is None and "judge" in self.sheet.fields:
            column = self.sheet.fields["judge"]
            raise InputError(f"{self.sheet.place(number)}: the row has no {column}. Fill it in.")
        return self.judges.usual(judge, number) or self.target.name

    def _compare(self, generation: Entry, number: int, values: Values) -> None:
        holder = subjects.holder_of(self.job, self.answering)
        key = generation.key.rpartition(":")[0]
        if (values.question or values.category) and (held := self.job.catalogue(holder).get(key)):
            self.check_copies(held, number, values)
        if "response_text" not in values.columns:
            return
        text = values.response_text
        text = text if type(text) is str else self.response(number, values)
        if not self._is_other_response(generation, text):
            return
        self._differing += 1
        if self._differing > self._slips_allowed:
            raise InputError(
                f"{self.sheet.place(number)}: its response is not that of {generation.key} in the "
                f"run {self.answering.key!r}, so these verdicts are about other answers. Name "
                "their run with --on, or record the answers too with --kind generation. If the "
                "file only quotes them loosely, add --map response_text=."
            )
        self.keep_differing("response_text", number, values)

    @cached_property
    def _slips_allowed(self) -> int:
        """Spreadsheets retype a few responses: 20 % as 20%, or a date as a number."""
        rows = sum(1 for _ in self.target.rows())
        return max(rows // 100, int(rows > 1))


def _described(row: Named) -> str:
    which = f"attempt {row.attempt}" if row.matched is None else "this or a further attempt"
    return f"{which} at question {row.name[0]}"
