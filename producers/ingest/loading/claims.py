"""Claimed results for each question, as citations on the run that they are about."""

from ledger.log.entry import RunEvent
from ledger.producers.ingest.batches import ClaimRow, Claims
from ledger.producers.ingest.writing import joins, subjects
from ledger.producers.ingest.writing.job import Job
from ledger.producers.ingest.writing.joins import Join, Match
from ledger.schemas.base import escape
from ledger.schemas.citation import Citation
from ledger.schemas.runs import Run


def load_claims(job: Job, batch: Claims) -> None:
    groups: dict[tuple[str, str | None], list[ClaimRow]] = {}
    for row in batch.rows:
        groups.setdefault((row.table, row.run), []).append(row)
    for (table, named), rows in groups.items():
        on, grader = _answering_run(job, named, rows)
        name = job.run_name(f"{on.key}-{table}", several=len(groups) > 1)
        files = list(dict.fromkeys(row.file for row in rows))
        writer = job.open_run(Run(name, "citation", on=on.id), files)
        for row in rows:
            question = _question(job, on, row)
            if question is None:
                what = f"question {row.name[0]}"
                raise subjects.refers_to_nothing(job, row.place, on, "generation", what)
            about = ({"grader": grader} if grader else {}) | row.about
            citation = Citation(
                table, run=on.key, question=question, values=row.values, by=about or None
            )
            writer.add(citation, (), row.place, ":".join([question, *map(escape, about.values())]))


def _question(job: Job, run: RunEvent, row: ClaimRow) -> str | None:
    holder = subjects.holder_of(job, run)
    entry = subjects.find_slot(job, holder, subjects.question_kind(holder), row.name)
    return entry.key if entry else None


def _answering_run(
    job: Job, named: str | None, rows: list[ClaimRow]
) -> tuple[RunEvent, str | None]:
    """The run that the rows are about, and its grader if --on names that."""
    runs = job.tx.runs
    chosen = runs.get(job.options.on or job.renamed.get(named or "", named or ""))
    if chosen is not None and chosen.data.type == "generation":
        return chosen, None
    if chosen is not None and chosen.data.type == "grading" and chosen.data.on:
        return subjects.run_with_id(job, chosen.data.on), chosen.key

    def match(run: RunEvent, row: ClaimRow) -> Match | str:
        # These tables are about open questions, whose closed forms have the same ids.
        is_open = subjects.holder_of(job, run).data.type == "conversion"
        key = _question(job, run, row)
        return Match(key, "id", is_open) if key else joins.missing(f"question {row.name[0]}")

    join = Join(job, "", rows[0].place, lambda run: run.data.type == "generation")
    if on := join.choose(((row.place, row) for row in rows), match):
        return on, None
    raise join.refusal()
