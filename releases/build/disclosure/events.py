"""Which events join the published log with the chosen runs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from shlex import quote

from ledger.log.entry import BOOKKEEPING, Entry, RunEvent
from ledger.log.publication import Published
from ledger.log.relations import Relations, among
from ledger.log.run_names import named_after
from ledger.releases.build.disclosure import retracted, study_files
from ledger.releases.build.disclosure.outgoing import Outgoing
from ledger.releases.build.disclosure.retracted import Made
from ledger.releases.build.disclosure.runs import DIVISIBLE, Choice, Limits, answers, not_chosen
from ledger.releases.metrics import coverage
from ledger.schemas.calibration import Deviation, Gate
from ledger.schemas.custody import Attested
from ledger.schemas.publication import Discard, Excerpt
from ledger.schemas.release import LeftOut, ReleaseOptions
from ledger.schemas.runs import Document, Run, RunFinished, RunStarted, Source


@dataclass(frozen=True)
class Addition:
    """What a release adds: `spans` of the working log, then the events in `made`.

    `stay_out` has the ids of the runs and gates that --run has left out, in whole or in part.
    `held_back` says of each run that its author may expect why it is not there.
    """

    spans: list[range]
    made: list[Made]
    withheld: set[int]
    chosen: set[str]
    stay_out: set[str]
    held_back: dict[str, str]
    left_out: LeftOut


def gather(
    log: Relations, published: Published, options: ReleaseOptions, limits: Limits
) -> Addition:
    return _Gathering(log, published, options, limits).addition()


class _Gathering:
    def __init__(
        self, log: Relations, published: Published, options: ReleaseOptions, limits: Limits
    ) -> None:
        self._log, self._published = log, published
        self._choice, self._limits = Choice(log, published, options, limits), limits
        self._whole = self._choice.whole
        self._telling: dict[str, str] = {}  # splits whose names would give a private run away
        self._outgoing = Outgoing(log, published)
        self._goes = self._outgoing.has
        self._incomplete: set[int] = set()  # runs of which some slot stays private

    def addition(self) -> Addition:
        log = self._log
        self._take_runs()
        self._take_labels_and_revisions()
        self._take_complete_runs()
        self._take_facts()
        withheld, made = retracted.withhold(
            log, self._published, self._outgoing, self._outgoing.new
        )
        whole, parts = retracted.retractions(log, self._published, self._outgoing)
        private = [run for run in log.every(Run) if not self._goes(run)]
        sealed = self._limits.sealed
        gates = [gate for gate in log.facts(Gate) if not self._goes(gate)]
        unchosen = [run for run in self._partial() if not self._is_complete(run)]
        return Addition(
            spans=self._outgoing.spans(whole),
            made=[*parts, *made, *self._excerpts(private)],
            withheld=set(withheld),
            chosen={run.id for run in self._whole},
            stay_out={entry.id for entry in (*unchosen, *gates) if self._choice.by_name}
            | {run.id for run in self._limits.stay_out},
            held_back=self._choice.reasons(
                run for run in unchosen if not (self._goes(run) or run in sealed)
            )
            | self._telling,
            left_out=self._count([run for run in private if run not in sealed]),
        )

    def _partial(self) -> list[RunEvent]:
        return [run for run in self._log.runs.values() if run not in self._whole]

    def _listed(self, runs: Iterable[Entry]) -> str:
        return self._log.listed(run.position for run in runs)

    def _take_runs(self) -> None:
        """With the questions that each set out to answer or convert, whether it got to them."""
        log, whole = self._log, self._listed(self._whole)
        # Of a witness that was retracted as a draft, the names of its files stay private.
        hidden = self._listed(
            r for r in self._whole if r.status == "retracted" and not self._goes(r)
        )
        wanted = f"""
            {whole} UNION ALL SELECT position FROM events WHERE run IN ({whole})
            AND NOT (kind IN {among(BOOKKEEPING)} AND run IN ({hidden}))
            AND position NOT IN ({self._limits.kept_back})
        """
        wanted = " UNION ALL ".join([wanted, *self._limits.committed])
        plans = [
            (source.position, plan.limit)
            for run in self._whole
            for plan, source in [(run.data, log.on(run))]
            if source and not plan.imported
            if plan.attempts is not None or plan.type == "conversion"
        ]
        if plans:
            log.load(name := log.new_name(), "run BIGINT, most BIGINT", set(plans))
            wanted += f"""
                UNION ALL SELECT event FROM {name} JOIN offered USING (run)
                JOIN questions ON position = question WHERE coalesce(place < most, true)
            """
        self._outgoing.take(wanted)

    def _take_labels_and_revisions(self) -> None:
        """Each can bring a further revision of a question, which may have labels of its own."""
        log, private, partial = self._log, self._outgoing.private, self._partial()
        called_for = f"""
            SELECT position FROM events WHERE is_last AND first IN (
                SELECT first FROM events
                WHERE run IN ({self._listed(partial)}) AND kind IN ('selection', 'annotation')
                  AND (position NOT IN ({private})
                       OR (kind = 'annotation' AND subject NOT IN ({private})))
            )
        """
        while partial and self._outgoing.take(called_for):
            pass
        for run in log.every(Run):
            divisible = run.data.type in DIVISIBLE and not answers(log, run)
            if self._outgoing.is_new(run) and run not in self._whole and not divisible:
                raise not_chosen(self._first_on(run), run)

    def _first_on(self, source: RunEvent) -> RunEvent:
        """A chosen run whose question `source` has labelled, or that stands on it otherwise."""
        log = self._log
        labelling = self._listed([source, *log.readers(source)])
        subjects = f"""
            SELECT subject AS position FROM events WHERE kind = 'annotation' AND is_last
            AND run IN ({labelling}) UNION SELECT {source.position}
        """
        runs = log.column(
            f"SELECT run FROM events WHERE position IN ({log.derived(subjects)}) "
            f"AND run IN ({self._listed(self._whole)}) GROUP BY run ORDER BY min(position)"
        )
        found = (run for run in map(log.run_at, runs) if answers(log, run))
        return next(found, min(self._whole, key=lambda run: run.position))

    def _is_complete(self, run: RunEvent) -> bool:
        return self._goes(run) and run.position not in self._incomplete

    def _find_incomplete(self) -> None:
        private = f"""
            SELECT DISTINCT run FROM events WHERE is_last AND run IS NOT NULL
            AND kind NOT IN {among(BOOKKEEPING)} AND position IN ({self._outgoing.private})
        """
        self._incomplete = set(self._log.column(private)) if self._partial() else set()

    def _take_complete_runs(self) -> None:
        """The files and notes of a question set go only once all of its questions do."""
        log = self._log
        self._find_incomplete()
        complete = [r for r in self._partial() if r.status != "retracted" and self._is_complete(r)]
        self._outgoing.take_facts(
            event
            for run in complete
            for event in (*log.facts_of(run, RunStarted), *log.facts_of(run, RunFinished))
        )
        names = {run.key for run in log.every(Run)}
        private = names - {run.key for run in log.every(Run) if self._goes(run)}
        for split in self._choice.unasked_splits():
            if not ((source := log.on(split)) and self._is_complete(source)):
                continue
            if not self._goes(split) and named_after(split.key, names) in private:
                self._telling[split.key] = (
                    "is a split named after a private run, and was left out. To release it: "
                    f"ledger rename {quote(split.key)} NEW, then name it with --run"
                )
                continue
            self._whole.add(split)
            self._outgoing.take("SELECT position FROM events WHERE run = ?", split.position)

    def _take_facts(self) -> None:
        log, take = self._log, self._outgoing.take_facts
        ever = {run.key for run in log.every(Run)}

        def is_due(gate: Gate, event_id: str) -> bool:
            run = log.runs.get(gate.run)
            ahead = gate.run not in ever and event_id not in self._published.left_out
            return bool(run and (self._goes(run) or run in self._limits.sealed)) or (
                ahead and not self._choice.by_name
            )

        take(gate for gate in log.facts(Gate) if is_due(gate.data, gate.id))
        gates = {gate.position for gate in log.every(Gate) if self._goes(gate)}
        deviations = [each for each in log.every(Deviation) if each.subject in gates]
        studies = study_files.harmless(log, self._goes)
        take(each for each in log.every(Document) if each.live)
        take([*deviations, *log.every(Attested), *self._sources(), *studies])

    def _sources(self) -> Iterator[Entry]:
        """A file that also holds the answers of a private run may be named after it.

        That of a retracted draft goes only if it was recorded again, and not for its split alone.
        """
        cited, of_splits, shared, drafts = set[str](), set[str](), set[str](), set[str]()
        for run in self._log.every(Run):
            for start in self._log.facts_of(run, RunStarted):
                sources = start.data.sources or ()
                if self._goes(start):
                    (of_splits if run.data.type == "split" else cited).update(sources)
                elif not self._goes(run) and answers(self._log, run):
                    (shared if run.live else drafts).update(sources)
        wanted = (cited | (of_splits - drafts)) - shared
        return (each for each in self._log.every(Source) if each.live and each.id in wanted)

    def _excerpts(self, private: list[RunEvent]) -> Iterator[Made]:
        """What stands in for the questions that stay private: their number, and their order."""
        log = self._log
        others = any("selection" in log.slot_counts(run) for run in private)
        limited = {log.lineage(run)[-1] for run in self._whole if run.data.limit is not None}
        for run in filter(self._goes, log.runs.values()):
            held = log.slot_counts(run).get("selection", 0)
            size = coverage.set_size(log, run) if others else log.set_size(run)
            first = self._order(run) if run in limited else None
            if size > held or first or (run not in self._whole and not self._is_complete(run)):
                yield Excerpt(size, first), (run,)

    def _order(self, run: RunEvent) -> list[str] | None:
        """The keys of a set's public questions, if earlier releases took them out of order."""
        rows = list(
            self._log.rows(
                f"""
                SELECT q.key, coalesce(p.place, ? + q.first) FROM offered o
                JOIN questions q ON q.position = o.question
                LEFT JOIN ({self._outgoing.public}) p ON p.position = q.first
                WHERE o.run = ? AND q.first NOT IN ({self._outgoing.private}) ORDER BY o.place
                """,
                *(self._published.size, run.position),
            )
        )
        places = [place for _, place in rows]
        return None if places == sorted(places) else [key for key, _ in rows]

    def _count(self, private: list[RunEvent]) -> LeftOut:
        discards = (each for each in self._log.every(Discard) if each.data.renamed)
        renamed = {draft.position for each in discards for draft in self._log.inputs(each.position)}
        runs = [run for run in private if run.position not in renamed and not run.data.implicit]
        graders = sum(run.data.type == "grading" for run in runs)
        return LeftOut(len(runs) - graders, graders)
