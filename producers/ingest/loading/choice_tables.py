"""Labels and predicted letters, on multiple-choice questions that are known by their text."""

import itertools
from collections import Counter

from msgspec import structs

from ledger.errors import InputError
from ledger.log.entry import Entry
from ledger.producers.files import cells
from ledger.producers.ingest.batches import Annotations, ChoiceTable, Predictions
from ledger.producers.ingest.loading.known_questions import KnownQuestions
from ledger.producers.ingest.rows.choice_tables import (
    Asked,
    Known,
    read_cell,
)
from ledger.producers.ingest.rows.mmlu_subjects import folder_of
from ledger.producers.ingest.rows.predicted_letters import letter_verdict
from ledger.producers.ingest.writing.job import Job
from ledger.schemas.base import escape
from ledger.schemas.evidence import SOURCE_GRADER, Annotation, Generation
from ledger.schemas.runs import Run


class _Table(ChoiceTable):
    """With the recorded question of each row that has one."""

    found: list[tuple[Asked, Known]]


def _matched(job: Job, known: KnownQuestions, table: ChoiceTable, kind: str) -> _Table:
    job.files[table.file].kind, job.files[table.file].columns = kind, table.roles
    found = known.find(table.rows, keyless=kind == "annotation")
    return _Table(**structs.asdict(table), found=found)


def _label(job: Job, table: ChoiceTable, row: Asked) -> Annotation | None:
    label = table.label_of(row) if table.label_of else None
    if label and not label.annotator:
        label.annotator = cells.as_label(job.options.model or "") or None
    return label


def load_annotations(job: Job, batch: Annotations) -> None:
    on = job.options.on
    name = job.run_name("annotations" if on is None else f"{on}-annotations")
    known = KnownQuestions(job)
    writer = job.open_run(Run(name, "annotation"), batch.files)
    counts: Counter[str] = Counter()
    for table in batch.tables:
        for row, question in _matched(job, known, table, "annotation").found:
            brought = writer.question(question.item, question.extra, row.place, question.key)
            if label := _label(job, table, row):
                key = f"{question.key}:{escape(label.annotator or SOURCE_GRADER)}"
                writer.add(label, (brought.item,), row.place, key)
                counts[label.error_type] += 1
    listed = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    job.tell(f"Labels: {listed or 'none'}.")


def load_predictions(job: Job, batch: Predictions) -> None:
    known = KnownQuestions(job)
    tables = [_matched(job, known, table, "generation") for table in batch.tables]
    files = [table.file for table in tables]
    if not any(table.found for table in tables):
        raise InputError(
            f"{files[0].name}: its questions have no answer key and match no item of the ledger. "
            "Record the questions or their annotations first, or add a column `answer`."
        )
    # One subject twice means that each folder is a set of predictions of its own.
    by_folder = len({file.path.stem for file in files}) < len(files)
    runs: dict[tuple[str, str], list[_Table]] = {}
    for table in tables:
        for model in table.models if table.found else ():
            prefix = f"{folder_of(table.file)}-" if by_folder else ""
            runs.setdefault((prefix + model, model), []).append(table)
    for (default, model), its_tables in runs.items():
        _load_model(job, job.run_name(default, several=len(runs) > 1), model, its_tables)
    _load_labels(job, tables)


def _load_model(job: Job, name: str, model: str, tables: list[_Table]) -> None:
    writer = job.open_run(Run(name, "generation", model=model), [table.file for table in tables])
    for row, known in itertools.chain.from_iterable(table.found for table in tables):
        selection = writer.question(known.item, known.extra, row.place, known.key).selection
        reply = read_cell(row.rest, model, row.place, cells.as_text) or ""
        generation = writer.add(Generation(0, reply), (selection,), row.place)
        if answer := known.item.answer or row.item.answer:
            verdict = letter_verdict(reply, known.item, answer)
            writer.add(verdict, (generation,), row.place)
            if verdict.verdict == "no_answer":
                job.warn("a prediction is no option's letter, and counts as no answer", row.place)


def _load_labels(job: Job, tables: list[_Table]) -> None:
    """A label that an item has already is not copied, as the copy would hide its correction."""
    held, labelled = _error_types(job), []
    for table in tables:
        for row, known in table.found:
            if label := _label(job, table, row):
                item = job.fact(known.item)
                if item.id not in held:
                    held[item.id] = label.error_type
                    labelled.append((table.file, row.place, known.key, item, label))
                elif held[item.id] != label.error_type:
                    job.warn("its item has another label already, which stands", row.place)
    if labelled:
        plan = Run(job.run_name("labels", several=True), "annotation")
        writer = job.open_run(plan, list(dict.fromkeys(file for file, *_ in labelled)))
        for _, place, key, item, label in labelled:
            writer.add(label, (item,), place, key)


def _error_types(job: Job) -> dict[str, str]:
    """By item id, the newest live label."""
    live: list[Entry] = [
        entry
        for run in job.tx.runs.values()
        for entry in job.tx.slots(run, "annotation").values()
        if run.live and entry.live
    ]
    events = map(job.tx.read, sorted(live, key=lambda entry: entry.position))
    return {
        event.envelope.inputs[0]: event.data.error_type
        for event in events
        if isinstance(event.data, Annotation)
    }
