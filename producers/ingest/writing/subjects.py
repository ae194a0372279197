"""The questions of a run, as rows name them."""

from collections.abc import Iterator, Set

from ledger.errors import InputError
from ledger.log.entry import Entry, RunEvent
from ledger.producers.ingest.batches import Name as Name
from ledger.producers.ingest.writing.job import Job
from ledger.schemas.base import escape, question_key


def possible_keys(name: Name) -> Iterator[str]:
    """A run's keys hold task and language only where it has several."""
    question_id, task, language = name
    parts = ((task, language), (None, language), (task, None), (None, None))
    return (question_key(question_id, *part) for part in dict.fromkeys(parts))


def find_slot(job: Job, run: RunEvent, kind: str, name: Name, suffix: str = "") -> Entry | None:
    """The last event in the slot of a question, or with `suffix` of one of its attempts."""
    if name[1] is None and name[2] is None:
        key = f"{name[0]}{suffix}" if type(name[0]) is int else escape(str(name[0])) + suffix
        return job.tx.slot(run, kind, key)
    slots = (job.tx.slot(run, kind, key + suffix) for key in possible_keys(name))
    return next(filter(None, slots), None)


def question_kind(run: RunEvent) -> str:
    return "conversion" if run.data.type == "conversion" else "selection"


def holder_of(job: Job, run: RunEvent) -> RunEvent:
    """The run that holds the questions which `run` is about."""
    while run.data.on is not None and run.data.type != "conversion":
        run = run_with_id(job, run.data.on)
    return run


def run_with_id(job: Job, run_id: str) -> RunEvent:
    return next(run for run in job.tx.runs.values() if run.id == run_id)


def holds_questions(run: RunEvent) -> bool:
    return run.data.type == "conversion" or run.data.on is None


def keys_of(job: Job, run: RunEvent, listed: Set[str]) -> set[str]:
    """The keys of the questions that a run holds or answers.

    Those that a conversion dropped count only if some of them are `listed`.
    """
    if run.data.type == "generation":
        return {key.rpartition(":")[0] for key in job.tx.slots(run, "generation")}
    slots = job.tx.slots(run, question_kind(run))
    keys = {key for key in slots if ":" not in key and (slots[key].live or key in listed)}
    if run.data.type != "conversion":
        return keys
    kept = {
        held.entry.key
        for held in job.catalogue(run)
        if held.conversion and held.conversion.convertible
    }
    return kept if listed <= kept else keys


def refers_to_nothing(job: Job, place: str, run: RunEvent, kind: str, what: str) -> InputError:
    example = next(iter(job.tx.slots(run, kind)), None)
    keys = f" (its keys look like {example})" if example else ""
    return InputError(
        f"{place}: the row refers to {what}, which the run {job.known_as(run)!r} does not hold"
        f"{keys}. Correct the row, record what it refers to first, or name another run with --on."
    )
