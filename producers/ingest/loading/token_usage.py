"""Token counts, joined to the answers that they are of by model, language and question."""

from collections import defaultdict

from ledger.errors import InputError
from ledger.log.entry import Entry, RunEvent
from ledger.producers.files import cells
from ledger.producers.ingest.batches import SOURCE_ID, TokenUsage, UsageRow
from ledger.producers.ingest.harnesses import settings
from ledger.producers.ingest.harnesses.evaluation import FOLDER
from ledger.producers.ingest.loading.evaluations import environments
from ledger.producers.ingest.writing import subjects
from ledger.producers.ingest.writing.job import Job
from ledger.schemas.runs import Run


def load_usage(job: Job, batch: TokenUsage) -> None:
    files, by_model = batch.files, batch.by_model
    candidates = _answering_runs(job)
    chosen = job.options.on is not None and len(by_model) == 1
    joined = {}
    for model in by_model:
        name = None if chosen or model is None else cells.normal_name(model)
        if runs := [run for run, names in candidates.items() if name is None or name in names]:
            joined[model] = runs
    if not joined:
        models = ", ".join(list(filter(None, by_model))[:10])
        raise InputError(
            f"{files[0].name}: no run of this ledger is by one of its models ({models}). "
            "Record the harness's output first, or name the run with --on."
        )
    if absent := [model for model in by_model if model and model not in joined]:
        files[0].warn(f"rows of models that have no run here are left out: {', '.join(absent)}")
    # One run may go by several names: its own, its model's and its folder's.
    found: dict[RunEvent, list[tuple[UsageRow, Entry]]] = defaultdict(list)
    for model, runs in joined.items():
        for run, rows in _join(job, runs, by_model[model]).items():
            answers = len(job.tx.slots(run, "generation"))
            is_whole = answers == len({entry for _, entry in rows}) == len(by_model[model])
            if model is None and job.options.on is None and not is_whole:
                raise InputError(
                    f"{rows[0][0].place}: the row names no model, and such rows are not exactly "
                    "the answers of one run. Name the run with --on RUN."
                )
            found[run] += rows
    for run, rows in found.items():
        _write(job, run, rows, several=len(found) > 1)


def _answering_runs(job: Job) -> dict[RunEvent, set[str]]:
    """The runs that rows may refer to, each with the names that its model goes by."""
    runs = [job.tx.run(job.options.on)] if job.options.on else list(job.tx.runs.values())
    found = {}
    for run in runs:
        if run.live and run.data.type == "generation":
            folders = [str(environment.get(FOLDER, "")) for environment in environments(job, run)]
            model = run.data.model or ""
            found[run] = set(map(cells.normal_name, [run.key, model, settings.last_part(model)]))
            found[run].update(map(cells.normal_name, folders))
    return found


def _join(
    job: Job, runs: list[RunEvent], rows: list[UsageRow]
) -> dict[RunEvent, list[tuple[UsageRow, Entry]]]:
    """Each row with its generation. A model's languages may have been run one at a time."""
    places: dict[tuple[str, int | str], list[tuple[RunEvent, str]]] = defaultdict(list)
    for run in runs:
        for held in job.catalogue(subjects.holder_of(job, run)):
            source_id = held.extra.get(SOURCE_ID)
            if held.item and type(source_id) in (int, float, str) and str(source_id).strip():
                source = (held.item.language or "").casefold(), cells.as_source_id(source_id)
                places[source].append((run, held.entry.key))
    joined: dict[RunEvent, list[tuple[UsageRow, Entry]]] = defaultdict(list)
    for row in rows:
        slots = [
            (run, generation)
            for run, key in places.get(row.source, ())
            if (generation := job.tx.slot(run, "generation", f"{key}:{row.attempt}"))
            and generation.kind == "generation"
        ]
        if len(slots) > 1:
            choices = ", ".join(dict.fromkeys(f"--on {run.key}" for run, _ in slots))
            raise InputError(f"{row.place}: the row fits several answers. Choose a run: {choices}")
        if slots:
            joined[slots[0][0]].append((row, slots[0][1]))
        else:
            row.file.warn(
                "the row is left out: its model has no answer to that question", row.place
            )
    if not joined:
        language, source_id = rows[0].source
        raise InputError(
            f"{rows[0].place}: the run {runs[0].key!r} has no question in the language "
            f"{language!r} with the {SOURCE_ID} {source_id}, nor any other of the table's. "
            "Record the harness's samples first, or name another run with --on."
        )
    return joined


def _write(job: Job, run: RunEvent, rows: list[tuple[UsageRow, Entry]], *, several: bool) -> None:
    is_named = job.options.run is not None and not several and len(job.formats) == 1
    name = job.run_name("") if is_named else f"{run.key}-usage"
    files = list(dict.fromkeys(row.file for row, _ in rows))
    writer = job.open_run(Run(name, "usage", on=run.id), files)
    for row, generation in rows:
        writer.add(row.usage, (generation,), row.place)
    cut = sum(row.usage.finish_reason == "length" for row, _ in rows)
    unknown = sum(row.usage.output_tokens is None for row, _ in rows)
    job.tell(
        f"{run.key}: {cut:,} of {len(rows):,} responses hit the token limit, and the "
        f"tokens of {unknown:,} are unknown."
    )
