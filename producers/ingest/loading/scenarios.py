"""HELM's scenarios, each part of which is a run, on questions that the ledger may have."""

from ledger.errors import ConflictError
from ledger.log.entry import RunEvent
from ledger.producers.files.input_file import InputFile
from ledger.producers.ingest.batches import Scenarios
from ledger.producers.ingest.loading.evaluations import record_evaluation
from ledger.producers.ingest.loading.known_questions import KnownQuestions
from ledger.producers.ingest.writing.job import Job
from ledger.producers.ingest.writing.run_writer import RunWriter
from ledger.schemas.evidence import Split


def load_scenarios(job: Job, batch: Scenarios) -> None:
    several = len({stem for stem, _ in batch.names}) > 1
    is_named = job.options.run is not None and len(batch.names) == 1
    known, splits = KnownQuestions(job), {}
    for scenario in batch.scenarios:
        names = []
        for part in scenario.parts:
            names.append(
                job.run_name(part.stem, several=several) + ("" if is_named else part.suffix)
            )
            _check_not_pooled(job, names[-1], part.other_splits, scenario.file)
            evaluation = part.evaluation(names[-1], known.find(part.asked, keyless=True))
            writer = record_evaluation(job, evaluation)
            has_split = job.tx.slot(writer.run, "split", "split") is not None
            if has_split or (writer.new and scenario.has_other_splits):
                splits[writer] = part.split
        if len(names) > 1:
            job.tell(
                f"{scenario.file.name}: HELM scores each split and perturbation apart, so they are "
                f"the runs {', '.join(names)}."
            )
    for writer, split in splits.items():
        _name_split(job, writer, split)


def _answered(job: Job, run: RunEvent) -> list[str]:
    """The keys of the questions that a run has attempts at."""
    return list(dict.fromkeys(key.rpartition(":")[0] for key in job.tx.slots(run, "generation")))


def _check_not_pooled(job: Job, name: str, others: set[str], file: InputFile) -> None:
    """Version 0.1.0 put all parts in one run, a perturbed question under `ID/PERTURBATION`."""
    run = job.tx.runs.get(name)
    if run is None or not run.live:
        return
    if any(key in others or "name=" in key.partition("/")[2] for key in _answered(job, run)):
        raise ConflictError(
            f"{file.name}: the run {name!r} pools splits or perturbations, which HELM scores "
            f"apart. Run `ledger retract {name} --reason WHY`, then record the folder again."
        )


def _name_split(job: Job, writer: RunWriter, split: str) -> None:
    keys = _answered(job, writer.run)
    writer.add(Split({split: keys}), extends=True)
