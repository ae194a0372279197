"""Which loader writes each kind of batch. It is imported when it is needed."""

from pkgutil import resolve_name

from ledger.errors import InputError
from ledger.producers.files.input_file import InputFile
from ledger.producers.ingest import batches
from ledger.producers.ingest.harnesses.judged import Judged
from ledger.producers.ingest.writing.job import Job

_LOADERS: dict[type, str] = {
    batches.Tables: "plain_tables:load_tables",
    batches.NamedTables: "plain_tables:load_named_tables",
    batches.Logs: "evaluations:load_logs",
    batches.Replies: "replies:load_replies",
    batches.Scenarios: "scenarios:load_scenarios",
    Judged: "judgements:load_judged",
    batches.Annotations: "choice_tables:load_annotations",
    batches.Predictions: "choice_tables:load_predictions",
    batches.Sheets: "sheets:load_sheets",
    batches.Splits: "splits:load_splits",
    batches.TokenUsage: "token_usage:load_usage",
    batches.Claims: "claims:load_claims",
    batches.Snapshots: "snapshots:load_snapshots",
    batches.Attestations: "attestations:load_attestations",
}


def load(job: Job, files: list[InputFile], batch: batches.Batch) -> None:
    """`batch` is what an importer read from `files`."""
    loader = _LOADERS.get(type(batch))
    if job.options.on is not None and (loader is None or isinstance(batch, Judged)):
        raise InputError(
            f"{files[0].name}: this harness's output brings its own questions, so --on does not "
            "go with it. Leave that out, or read the file as a plain table with --map."
        )
    if job.options.on is not None and isinstance(batch, batches.Logs):
        job.warn("this harness's log brings its own questions, so --on is not used", files[0].name)
    resolve_name(f"{__package__}.{loader or 'evaluations:load_evaluations'}")(job, batch)
