"""Replies that name their questions by id alone."""

from dataclasses import replace
from functools import partial

from msgspec import structs

from ledger.errors import InputError
from ledger.log.entry import RunEvent
from ledger.producers.ingest.batches import Replies
from ledger.producers.ingest.loading.evaluations import record_evaluation
from ledger.producers.ingest.writing import subjects
from ledger.producers.ingest.writing.job import Job


def load_replies(job: Job, batch: Replies) -> None:
    on, plan = _questions(job, batch.keys), batch.evaluation.plan()
    named = partial(structs.replace, plan, name=job.run_name(plan.name), on=on.id if on else None)
    record_evaluation(job, replace(batch.evaluation, plan=named))


def _questions(job: Job, keys: set[str]) -> RunEvent | None:
    """The run that --on names, or the one set of questions that has exactly these ids."""
    if job.options.on is not None:
        run = subjects.holder_of(job, job.tx.run(job.options.on))
        for key in sorted(keys - subjects.keys_of(job, run, keys)):
            kind = subjects.question_kind(run)
            raise subjects.refers_to_nothing(job, "the batch", run, kind, f"the custom_id {key}")
        return run
    sets = (run for run in job.tx.runs.values() if run.live and not run.data.implicit)
    fitting = [
        r for r in sets if subjects.holds_questions(r) and subjects.keys_of(job, r, keys) == keys
    ]
    if fitting[1:] and not job.options.own_questions:
        raise InputError(
            f"both {fitting[0].key} and {fitting[1].key} have these ids. Name one with --on."
        )
    return None if job.options.own_questions else next(iter(fitting), None)
