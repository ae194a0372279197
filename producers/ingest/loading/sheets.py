"""People's labels on the rows of a sample."""

from typing import Any, NamedTuple

from ledger.errors import InputError
from ledger.log.entry import Entry, RunEvent
from ledger.producers.files.cells import as_float
from ledger.producers.files.input_file import InputFile
from ledger.producers.ingest.batches import SheetRow, Sheets
from ledger.producers.ingest.rows import labels
from ledger.producers.ingest.rows.sheet import bad_cell
from ledger.producers.ingest.writing.job import Job
from ledger.schemas.base import escape
from ledger.schemas.calibration import Sample
from ledger.schemas.evidence import Annotation, Verdict, Vote
from ledger.schemas.runs import Run
from ledger.scoring.judge_scores import read_winner
from ledger.scoring.rivals import rivals
from ledger.scoring.samples import drawn, place_on_sheet, row_name


def load_sheets(job: Job, batch: Sheets) -> None:
    state = job.earlier.log
    subjects = {
        row_name(sample, subject): (run, subject)
        for run in state.runs.values()
        for sample in state.facts_of(run, Sample)
        for _, subject in drawn(state, sample)
    }
    samples = {_sample_of(row, subjects) for rows in batch.rows.values() for row in rows}
    for file, rows in batch.rows.items():
        # People often write their name once, at the top of the column.
        names = {row.labeller for row in rows if row.labeller}
        labelled = 0
        for row in rows:
            sample, subject = subjects[row.name]
            name = job.run_name(f"{sample.key}-labels", several=len(samples) > 1)
            unnamed = job.options.model or (file.path.stem if len(batch.rows) > 1 else name)
            person = row.labeller or (min(names) if len(names) == 1 else unnamed)
            add = _annotate if subject.kind == "selection" else _label
            if add(job, _Row(file, row.place, sample, subject, row, name, person)):
                labelled += 1
            else:
                job.warn("this row has no label yet, so it stays unresolved", row.place)
        if not labelled:
            raise InputError(
                f"{file.name}: no row has a label. Fill the `label` or `error_type` column as "
                "`ledger sample` said, and save the file."
            )


def _sample_of(row: SheetRow, subjects: dict[str, tuple[RunEvent, Entry]]) -> RunEvent:
    if row.name not in subjects:
        raise InputError(
            f"{row.place}: {row.name[:40]!r} is not a row of any sample in this ledger. Record the "
            "sheet where it was drawn, and leave its `row` column as it was."
        )
    sample, _ = subjects[row.name]
    if not sample.live:
        raise InputError(
            f"{row.place}: the sample {sample.key!r} is {sample.status}. Draw another."
        )
    return sample


class _Row(NamedTuple):
    """A row of a sheet. Its labels go to the run `name`."""

    file: InputFile
    place: str
    sample: RunEvent
    subject: Entry
    cells: SheetRow
    name: str
    person: str


def _label(job: Job, row: _Row) -> bool:
    """People's verdicts, ratings or preferences, as the sample asked for."""
    asked, inputs = row.sample.data, [row.subject]
    plan = Run(row.name, "grading", on=asked.on, graded_by="person", sample=row.sample.key)
    plan.scale, plan.against = asked.scale, asked.against
    given = []
    for label in row.cells.labels:
        try:
            given.append((label.person, _reading(asked, row.cells.name, label.cell)))
        except ValueError as error:
            raise bad_cell(row.place, label.column, label.cell, error) from None
    if given and asked.against:
        state = job.earlier.log
        both = (state.by_id(Run)[each] for each in (asked.on or "", asked.against))
        if (rival := state.once(rivals, *both).get(row.subject.position)) is None:
            raise InputError(f"{row.place}: the other run has no answer here. Clear its label.")
        inputs.append(state.entry(rival))
    for person, said in given:
        verdict = Verdict(person or row.person, reason=row.cells.texts.get("note") or None)
        verdict.verdict, verdict.score = (said, None) if isinstance(said, str) else (None, said)
        job.open_run(plan, [row.file]).add(verdict, tuple(inputs), row.place)
    return bool(given)


def _reading(asked: Run, row: str, cell: Any) -> Vote | float:
    if asked.against:
        if (win := read_winner(cell)) is None:
            raise ValueError("is not A, B or tie")
        return win if place_on_sheet(row) == "first" else 1 - win
    if asked.scale is None:
        return labels.vote(cell)
    if not asked.scale.holds(score := as_float(cell)):
        raise ValueError(f"is not from {asked.scale}")
    return score


def _annotate(job: Job, row: _Row) -> bool:
    texts = {name: row.cells.texts.get(name) or None for name in Annotation.__struct_fields__}
    if not texts["error_type"]:
        return False
    held = job.catalogue(job.tx.find(row.sample.data.on or "")).get(row.subject.key)
    assert held is not None
    column, correct, options = (
        "error_type",
        texts["correct_answer"],
        held.item and held.item.options,
    )
    try:
        error_type, column = labels.error_type(texts[column]), "correct_answer"
        if error_type == "wrong_groundtruth" and correct and options:
            correct = labels.answer_letter(correct, options, first_index=None)
    except ValueError as error:
        raise bad_cell(row.place, column, texts[column], error) from None
    label = Annotation(error_type, correct, texts["source"], texts["potential_reason"], row.person)
    writer = job.open_run(Run(row.name, "annotation", on=row.sample.data.on), [row.file])
    writer.add(label, (held.item_entry,), row.place, f"{row.subject.key}:{escape(row.person)}")
    return True
