"""What rows of generations and of verdicts share: prompt digests, responses and votes."""

from collections import Counter
from functools import cached_property
from operator import attrgetter

from ledger.errors import InputError
from ledger.log.entry import Entry, RunEvent
from ledger.producers.files import cells
from ledger.producers.ingest.loading.table_loaders import Loader
from ledger.producers.ingest.rows import labels
from ledger.producers.ingest.rows.columns import PERSON_NAMES
from ledger.producers.ingest.rows.item_rows import Spellings
from ledger.producers.ingest.rows.sheet import bad_cell
from ledger.producers.ingest.rows.values import Values
from ledger.producers.ingest.writing.run_writer import RunWriter
from ledger.schemas.evidence import Failure, Verdict, Vote
from ledger.schemas.runs import Instrument

DIGESTS = attrgetter("prompts", "template")


class AttemptLoader(Loader):
    digests: tuple[str | None, str | None] = (None, None)
    answering: RunEvent

    def instrument(self) -> str | None:
        """The id of the instrument that the first rows, or the run as it stands, name."""
        held = self.job.tx.runs.get(self.target.name)
        if held is not None and held.data.instrument:
            known = self.job.tx.find(held.data.instrument).data
            self.digests = (known.prompts, known.template) if known else (None, None)
        if held is not None or self.job.options.allow_mixed_prompts:
            return None
        prompts, template = self.digests = DIGESTS(self.sample[0])
        if prompts is None and template is None:
            return None
        return self.job.fact(Instrument(prompts=prompts, template=template)).id

    def check_digests(self, number: int, values: Values) -> None:
        place, given = self.sheet.place(number), DIGESTS(values)
        for name, old, new in zip(("prompts", "template"), self.digests, given, strict=True):
            if None in (old, new) or old == new:
                continue
            if not self.job.options.allow_mixed_prompts:
                raise InputError(
                    f"{place}: the {name} digest is {new}, but the run {self.target.name!r} has "
                    f"{old}, and results under different prompts do not add up. Record them as "
                    "separate runs, or add --allow-mixed-prompts."
                )
            self.sheet.file.warn(f"the run mixes {name} digests, as was allowed", place)
        self.digests = (self.digests[0] or given[0], self.digests[1] or given[1])

    def response(self, number: int, values: Values) -> str:
        """The text of a response cell that does not simply hold text."""
        cell, place = values.response_text, self.sheet.place(number)
        column = values.columns.get("response_text")
        if column is None:
            raise InputError(
                f"{place}: the row has no response. Add it, or name its column with "
                "--map response_text=COLUMN."
            )
        if cell is None or cell == []:
            self.sheet.file.warn("the response is empty", place)
            return ""
        try:
            return cells.as_text(cell)
        except ValueError as error:
            raise bad_cell(place, column, cell, error) from None

    @cached_property
    def judges(self) -> Spellings:
        return Spellings(
            self.sheet, "judge", Counter(row.judge for row in self.sample if row.judge)
        )

    @cached_property
    def by_people(self) -> bool:
        column = cells.normal_name(self.sheet.fields.get("judge", ""))
        return self.job.options.human or column in PERSON_NAMES

    @cached_property
    def _scores_are_votes(self) -> bool:
        if self.job.options.scale:
            return False
        scores = {score for sheet in self.target.sheets for score in sheet.distinct("score")}
        if scores != {1}:
            return scores <= {0, 1}
        if "score" in self.sheet.mapped:
            return False
        column = self.sheet.fields["score"]
        if any(row.get(column) is True for _, row in self.sheet.table.rows(quiet=True)):
            return True
        raise InputError(
            f"{self.sheet.file.name}: every {column} is 1, which may mean correct, or be the "
            f"lowest mark of a scale. Choose with --map verdict={column}, or with "
            f"--scale LOW:HIGH or --map score={column}."
        )

    def vote_of(self, values: Values) -> tuple[Vote | None, float | None]:
        """The verdict and the score. A score that is only ever 0 or 1 is a verdict."""
        verdict, score = values.verdict, values.score
        if score is not None and "verdict" not in self.sheet.fields and self._scores_are_votes:
            return labels.vote(score), None
        if (scale := self.job.options.scale) and score is not None and not scale.holds(score):
            self.job.warn(
                f"a score outside the scale of {scale} is unresolved", self.sheet.file.name
            )
        return verdict, score

    def cast(
        self, writer: RunWriter, verdict: Verdict, inputs: tuple[Entry, ...], place: str
    ) -> None:
        """A blank from a person is a row not yet labelled; from a judge, a vote that failed."""
        if verdict.verdict is not None or verdict.score is not None:
            if len(inputs) == 1 and self.sheet.kind == "verdict":
                writer.add_soon(verdict, inputs[0], place)
            else:
                writer.add(verdict, inputs, place)
        elif writer.run.data.graded_by == "person":
            self.sheet.file.warn("the label is blank, so the row was skipped", place)
        else:
            self.sheet.file.warn("the verdict is blank, so the vote counts as missing", place)
            writer.add(Failure("verdict", "blank in the file", verdict.judge), inputs[:1], place)

    @cached_property
    def _people(self) -> RunWriter:
        only_people = self.sheet.kind == "verdict" and "verdict" not in self.sheet.fields
        return self.open(
            "grading", self.answering, "" if only_people else "-people", graded_by="person"
        )

    def add_people(self, generation: Entry, number: int, values: Values) -> None:
        place = self.sheet.place(number)
        for column, cell in (values.people or {}).items():
            if not cells.is_missing(cell):
                try:
                    verdict = Verdict(cells.normal_name(column), labels.vote(cell))
                except ValueError as error:
                    raise bad_cell(place, column, cell, error) from None
                self._people.add(verdict, (generation,), place)
