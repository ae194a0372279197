"""Rows that have no id, tied to the ledger's items by content. What is lacking is created."""

from collections import defaultdict
from collections.abc import Sequence

from ledger.errors import InputError
from ledger.log.entry import RunEvent
from ledger.producers.ingest.loading.item_matching import ItemIndex, Match
from ledger.producers.ingest.loading.same_benchmark import RecordedSet
from ledger.producers.ingest.rows.choice_tables import Asked, Known
from ledger.producers.ingest.writing import subjects
from ledger.producers.ingest.writing.job import Job
from ledger.schemas.base import question_key


class KnownQuestions:
    """The live items of the run that --on names, or else of every run of the same benchmark."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._index = ItemIndex()
        self._known: list[Known] = []
        self._keys: set[str] = set()
        # By run and task, the positions of the items that it holds.
        self._sets: dict[tuple[RunEvent, str | None], set[int]] = defaultdict(set)
        self._load()
        self._had_items = bool(self._known)

    def _load(self) -> None:
        """Each item once, as the first run that brings it has it. Many runs bring the same."""
        tx = self._job.tx
        live = {
            entry.id: run
            for run in self._runs()
            for entry in tx.slots(run, "selection").values()
            if entry.live
        }
        items = {event.id: event.data for event in tx.events(None, ["item"], newest=False)}
        positions: dict[str, int] = {}
        for event in tx.events(None, ["selection"], newest=False) if live else ():
            item_id = event.envelope.inputs[0]
            if event.id in live and (item := items.pop(item_id, None)):
                entry = tx.slot(None, "item", item_id)
                if entry is not None and entry.live:
                    positions[item_id] = len(self._known)
                    self._add(Known(event.envelope.key, item, event.data.extra))
            if event.id in live and (at := positions.get(item_id)) is not None:
                self._sets[live[event.id], self._known[at].item.task].add(at)

    def _of_other_benchmarks(self, rows: Sequence[Asked]) -> set[int]:
        """The positions of the items that fit a row, but only in sets that borrowed them."""
        items = [row.item for row in rows]
        copies = [self._index.copies(item) for item in items]
        barred: dict[int, RunEvent] = {}
        allowed: set[int] = set()
        for (run, _), held in self._sets.items():
            if shared := sum(not held.isdisjoint(fitting) for fitting in copies):
                if RecordedSet([self._known[at].item for at in held]).is_source_of(items, shared):
                    allowed |= held
                else:
                    barred = dict.fromkeys(held, run) | barred
        for row, fitting in zip(rows, copies, strict=True):
            if fitting and all(at in barred and at not in allowed for at in fitting):
                name = self._job.known_as(barred[fitting[0]])
                self._job.warn(
                    f"run {name!r} has this question too, but as part of another benchmark, so "
                    f"the two stay apart. To join them, record this file with --on {name}",
                    row.place,
                )
        return barred.keys() - allowed

    def _runs(self) -> list[RunEvent]:
        job = self._job
        if job.options.on is None:
            return [run for run in job.tx.runs.values() if run.live and run.data.on is None]
        run = job.tx.run(job.options.on)
        while run.data.on is not None:
            run = subjects.run_with_id(job, run.data.on)
        return [run]

    def _add(self, known: Known) -> Known:
        """Items of different runs, or rows of different files, may have come under one key."""
        first, copy = known.key, 1
        while known.key in self._keys:
            copy += 1
            known.key = f"{first}.{copy}"
        self._index.add(known.item)
        self._known.append(known)
        self._keys.add(known.key)
        return known

    def find(self, rows: Sequence[Asked], *, keyless: bool) -> list[tuple[Asked, Known]]:
        """Rows with their items. One that matches none is listed, and becomes a new item.

        Without `keyless`, a row that has neither a match nor an answer key is left out.
        """
        barred = self._of_other_benchmarks(rows) if self._job.options.on is None else set()
        matches = self._index.match([row.item for row in rows], barred)
        taken = barred | {match.position for match in matches if match}
        found, created, left_out = [], [], []
        for row, match in zip(rows, matches, strict=True):
            if match is not None:
                self._check(row, match, taken)
                found.append((row, self._known[match.position]))
            elif keyless or row.item.answer is not None:
                created.append(row)
                found.append((row, self._add(Known(question_key(row.item.question_id), row.item))))
            else:
                left_out.append(row)
        for outcome, these in (("recorded as new", created), ("left out: no key", left_out)):
            if these and self._had_items:
                count = "1 row matches" if len(these) == 1 else f"{len(these):,} rows match"
                self._job.tell(f"{count} no item ({outcome}): {_places(these)}")
        return found

    def _check(self, row: Asked, match: Match, taken: set[int]) -> None:
        if match.damaged:
            self._job.warn("matched to an item although one of them lost characters", row.place)
        task = self._known[match.position].item.task
        others = (self._known[at] for at in self._index.copies(row.item) if at not in taken)
        if self._job.options.on is None and any(other.item.task != task for other in others):
            raise InputError(
                f"{row.place}: several runs have this question, each under a task of its own. "
                "Name the one that the rows refer to with --on."
            )


def _places(rows: list[Asked]) -> str:
    """The place of the first row, then the numbers of the others, consecutive ones as ranges."""
    spans: list[list[int]] = []
    for row in rows:
        if spans and spans[-1][1] == row.number - 1:
            spans[-1][1] = row.number
        else:
            spans.append([row.number, row.number])
    first, last = spans[0]
    opening = rows[0].place if first == last else f"{rows[0].place}-{last}"
    return ", ".join([opening, *(str(a) if a == b else f"{a}-{b}" for a, b in spans[1:])])
