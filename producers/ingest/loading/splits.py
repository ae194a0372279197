"""Frozen partitions: those of a split file, or those that a data set's files and columns name."""

from collections.abc import Mapping

from ledger.errors import InputError
from ledger.log.entry import Entry, RunEvent
from ledger.producers.files.input_file import InputFile
from ledger.producers.ingest.batches import SplitFile, Splits
from ledger.producers.ingest.writing import joins, subjects
from ledger.producers.ingest.writing.job import Job
from ledger.producers.ingest.writing.joins import Join, Match
from ledger.schemas.base import unescape
from ledger.schemas.evidence import Split
from ledger.schemas.runs import Run


def load_splits(job: Job, batch: Splits) -> None:
    for each in batch.files:
        file, listed = each.file, each.listed
        name = job.run_name(file.path.stem, several=len(batch.files) > 1)
        on = _questions_run(job, name, each)
        kind, partitions, seen = subjects.question_kind(on), {}, dict[str, str]()
        for partition, members in listed.items():
            keys: dict[str, None] = {}
            for question, place in members:
                entry = _find(job, on, question)
                if entry is None:
                    raise subjects.refers_to_nothing(job, place, on, kind, f"question {question}")
                if seen.setdefault(entry.key, partition) != partition:
                    raise InputError(
                        f"{place}: question {question} is also in {seen[entry.key]!r}. "
                        "Keep it in one partition."
                    )
                keys[entry.key] = None
            partitions[partition] = list(keys)
        writer = job.open_run(Run(name, "split", on=on.id), [file])
        writer.add(Split(partitions, each.method), place=file.name)


def _find(job: Job, run: RunEvent, question: int | str) -> Entry | None:
    """A question by its id, or by its key as our own split.json spells it."""
    names = dict.fromkeys([question, unescape(question) if isinstance(question, str) else question])
    kind = subjects.question_kind(run)
    slots = (subjects.find_slot(job, run, kind, (name, None, None)) for name in names)
    return next(filter(None, slots), None)


def _questions_run(job: Job, name: str, split: SplitFile) -> RunEvent:
    rows = ((place, question) for members in split.listed.values() for question, place in members)

    def match(run: RunEvent, question: int | str) -> Match | str:
        entry = _find(job, run, question)
        return Match(entry.key, "id") if entry else joins.missing(f"question {question}")

    join = Join(job, name, split.file.name, subjects.holds_questions)
    if on := join.choose(rows, match):
        return on
    raise join.refusal()


def add_from_rows(
    job: Job, name: str, partitions: Mapping[str, Mapping[str, None]], files: list[InputFile]
) -> None:
    """Record the splits that the rows of the run `name` came in, unless another split stands."""
    if not partitions or name not in job.writers or "split_file" in job.formats:
        return
    on, own = subjects.holder_of(job, job.writers[name].run), f"{name}-split"
    splits = [run for run in job.tx.runs.values() if run.data.type == "split" and run.live]
    if any(run.data.on == on.id and run.key != own for run in splits):
        holder = job.known_as(on)
        job.warn(f"the run {holder!r} has a split already, so the files' own is not recorded")
        return
    writer = job.open_run(Run(own, "split", on=on.id), files)
    last = job.tx.slot(writer.run, "split", "split")
    before: dict[str, list[str]] = job.tx.read(last).data.partitions if last else {}
    homes = {key: partition for partition, keys in before.items() for key in keys}
    given: dict[str, str] = {}
    for partition, keys in partitions.items():
        for key in keys:
            if given.setdefault(key, partition) != partition:
                raise InputError(
                    f"{files[0].name}: question {key} is in both {given[key]!r} and {partition!r}. "
                    "Keep it in one split, or record each split as a run of its own."
                )
    merged: dict[str, list[str]] = {}
    for key, partition in (homes | given).items():
        merged.setdefault(partition, []).append(key)
    only_grows = all(given.get(key, partition) == partition for key, partition in homes.items())
    writer.add(Split(merged), place=files[0].name, extends=only_grows)
