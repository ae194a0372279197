"""How the log of a harness becomes a run."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO

from msgspec import structs

from ledger.errors import InputError
from ledger.log.entry import Entry, RunEvent
from ledger.producers.ingest.batches import Log, Logs
from ledger.producers.ingest.harnesses.evaluation import (
    INVALIDATED,
    LOG_ID,
    Attempt,
    Evaluation,
    Score,
    plain_name,
)
from ledger.producers.ingest.spilling import SpillingDict
from ledger.producers.ingest.writing.job import Job
from ledger.producers.ingest.writing.run_writer import RunWriter
from ledger.schemas.base import SAFE_INTEGER, Json, escape, question_key
from ledger.schemas.citation import Citation
from ledger.schemas.evidence import Failure, Verdict, Vote
from ledger.schemas.runs import Instrument, Run

# Longer "answers" are the response again.
_LONGEST_ANSWER = 200


def load_evaluations(job: Job, found: Iterable[Evaluation]) -> None:
    evaluations = list(found)
    several = sum(each.part is None for each in evaluations) > 1
    plans: list[Run] = []
    for evaluation in evaluations:
        plan = partial(_named, job, evaluation, plans, several=several)
        record_evaluation(job, replace(evaluation, plan=plan))


def _named(job: Job, evaluation: Evaluation, earlier: list[Run], *, several: bool) -> Run:
    """A log whose usual name another log has taken gets its id added."""
    plan, log_id = evaluation.plan(), evaluation.environment.get(LOG_ID)
    if evaluation.part is not None:
        return structs.replace(plan, name=f"{earlier[-1].name}-{evaluation.part}")
    if job.options.model and earlier and earlier[-1].model != plan.model:
        raise InputError("--model names one model, and these files have several")
    name = job.run_name(plan.name, several=several)
    held = job.tx.runs.get(name) if several or job.options.run is None else None
    if log_id and held and all(each.get(LOG_ID) != log_id for each in environments(job, held)):
        name += f"-{plain_name(log_id)}"
    earlier.append(structs.replace(plan, name=name))
    return earlier[-1]


def load_logs(job: Job, batch: Logs) -> None:
    names = _run_names(job, [(log.name, log.id) for log in batch.logs])
    for log, name in zip(batch.logs, names, strict=True):
        held = job.tx.runs.get(name)
        record_evaluation(job, log.evaluation(name, held.data if held and held.live else None))


def load_unfinished(job: Job, log: Log, name: str | None) -> str:
    """Record some attempts of a task that still runs, and leave its run unfinished.

    `name` is that of the run, once it has one.
    """
    begun, name = name is not None, name or _run_names(job, [(log.name, log.id)])[0]
    evaluation = replace(log.evaluation(name, None), files=[])
    if (held := job.tx.runs.get(name)) is not None:
        evaluation.plan = partial(structs.replace, held.data, on=None, own_questions=False)
    record_evaluation(job, evaluation, started=begun)
    job.replacements.settle()
    return name


def _run_names(job: Job, logs: list[tuple[str, str]]) -> list[str]:
    """A name for each (short name, id) of a log. The id is added where the short one is taken.

    A log that was recorded before keeps its name, whatever else its folder has come to hold.
    """
    if job.options.run is not None and len(logs) == 1:
        return [job.run_name(plain_name(logs[0][0]))]
    shared, names = Counter(plain_name(short) for short, _ in set(logs)), []
    for short, log_id in logs:
        name = job.run_name(plain_name(short), several=True)
        held = job.tx.runs.get(name)
        if held is None:
            free = shared[plain_name(short)] == 1
        else:
            free = any(started.get(LOG_ID) == log_id for started in environments(job, held))
        long = f"{name}-{plain_name(log_id)}"
        names.append(name if free and long not in job.tx.runs else long)
    return names


def environments(job: Job, run: RunEvent) -> list[Json]:
    starts = job.tx.slots(run, "run.started").values()
    return [job.tx.read(start).data.environment or {} for start in starts]


def record_evaluation(job: Job, evaluation: Evaluation, *, started: bool = False) -> RunWriter:
    # Keys and verdicts depend on all the rows, and a log can be larger than memory.
    with tempfile.TemporaryFile() as spool:
        recorder = _Recorder(job, evaluation)
        for attempt in evaluation.attempts:
            recorder.survey(attempt)
            pickle.dump(attempt, spool)
        plan = evaluation.plan()
        if evaluation.instrument != Instrument():
            plan = structs.replace(plan, instrument=job.fact(evaluation.instrument).id)
        writer = job.open_run(
            structs.replace(plan, model=job.options.model or plan.model),
            evaluation.files,
            evaluation.environment,
            started=started,
            packages=evaluation.packages,
            dtype=evaluation.dtype,
            questions=evaluation.questions,
        )
        writer.size = evaluation.questions if evaluation.counts_absent else None
        for attempt in _replayed(spool):
            recorder.add(writer, attempt)
    if evaluation.size_unknown and job.options.questions is None:
        evaluation.files[0].warn(
            "its files do not say how many questions the benchmark has. If it has more than they "
            "list, add --questions N"
        )
    for label, claim in evaluation.claims:
        place = evaluation.files[0].name
        writer.add(_citation(claim, plan.name), (), place, escape(label))
    if recorder.main in recorder.continuous and recorder.scored.keys() - recorder.continuous:
        job.tell(f"{plan.name}: its main score is the mean of {recorder.main}, not an accuracy.")
    for name, count in recorder.unanswered.items():
        job.tell(
            f"{plan.name}: {name} found no answer in {count:,} of {recorder.scored[name]:,} "
            "responses, which count as wrong."
        )
    if evaluation.remark:
        job.tell(f"{plan.name}: {evaluation.remark}")
    return writer


def _storable(number: float | None) -> float | None:
    return number if number is not None and abs(number) <= SAFE_INTEGER else None


def _citation(claim: Citation, run: str) -> Citation:
    """A bad model's perplexity can be too large for a number of an event; `extra` makes it text."""
    value, stderr = _storable(claim.value), _storable(claim.stderr)
    extra = {"claimed": claim.value} if value is None and claim.value is not None else None
    return structs.replace(claim, run=run, value=value, stderr=stderr, extra=extra)


def _replayed(spool: IO[bytes]) -> Iterator[Attempt]:
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        yield pickle.load(spool)


class _Recorder:
    def __init__(self, job: Job, evaluation: Evaluation) -> None:
        self._job = job
        self._tasks, self._languages = set(evaluation.tasks), set(evaluation.languages)
        self.continuous = set(evaluation.continuous)
        self._selections = SpillingDict[str, tuple[int, Entry]]()
        self._generations = SpillingDict[tuple[str, int], tuple[int, Entry]]()
        self.main: str | None = None
        self.scored: Counter[str] = Counter()
        self.unanswered: Counter[str] = Counter()

    def survey(self, attempt: Attempt) -> None:
        self._tasks.add(attempt.item.task)
        self._languages.add(attempt.item.language)
        for score in attempt.scores:
            score.value = _storable(score.value)
            if score.value is not None:
                self.scored[score.name] += 1
                if score.value not in (0, 1):
                    self.continuous.add(score.name)

    def add(self, writer: RunWriter, attempt: Attempt) -> None:
        selection, place = self._selection(writer, attempt), attempt.place
        if attempt.generation is None:
            writer.add(
                Failure("generation", attempt.error, str(attempt.number)), (selection,), place
            )
            what = "was invalidated" if attempt.error == INVALIDATED else "ended in an error"
            self._job.warn(f"the sample {what}, and counts as unresolved", place)
            return
        slot, reply = (selection.key, attempt.number), hash(attempt.generation.response_text)
        if (known := self._generations.get(slot)) is None:
            known = reply, writer.add(attempt.generation, (selection,), place)
            self._generations[slot] = known
        first_reply, generation = known
        if first_reply != reply:
            raise _twice(place, selection.key, "response")
        for score in attempt.scores:
            if score.name in self.scored:
                self.main = self.main or score.name
                writer.add(self._verdict(writer, generation, score, place), (generation,), place)

    def _selection(self, writer: RunWriter, attempt: Attempt) -> Entry:
        """Solvers may change a question's other fields, so those of its first attempt are kept."""
        item = attempt.item
        task = item.task if len(self._tasks) > 1 else None
        language = item.language if len(self._languages - {None}) > 1 else None
        key = attempt.key or question_key(item.question_id, task, language)
        if writer.questions is None and writer.run.data.on:  # it answers another run's
            held = self._job.catalogue(self._job.tx.find(writer.run.data.on)).get(key)
            assert held is not None
            return held.entry
        content = hash((item.question, item.reference_answer))
        if (known := self._selections.get(key)) is None:
            brought = writer.question(item, attempt.item_extra, attempt.place, key, attempt.cluster)
            self._selections[key] = known = content, brought.selection
        if known[0] != content:
            raise _twice(attempt.place, key, "text")
        return known[1]

    def _was_a_vote(self, writer: RunWriter, generation: Entry, score: Score) -> bool:
        """A sample that was recorded alone did not show that its scorer gives partial credit."""
        tx, key = self._job.tx, f"{generation.key}:{escape(score.name)}"
        held = (
            None if writer.new or score.value not in (0, 1) else tx.slot(writer.run, "verdict", key)
        )
        return bool(held and getattr(tx.read(held).data, "verdict", None))

    def _verdict(
        self, writer: RunWriter, generation: Entry, score: Score, place: str
    ) -> Verdict | Failure:
        if score.value is None:
            self._job.warn(f"{score.name} is not a usable number, and counts as unresolved", place)
            return Failure("verdict", "the scorer gave no number", score.name)
        vote: Vote | None = None
        if score.name not in self.continuous or self._was_a_vote(writer, generation, score):
            vote = "match" if score.value else "no_match" if score.answered else "no_answer"
            self.unanswered.update([score.name] * (vote == "no_answer"))
        return Verdict(
            judge=score.name,
            verdict=vote,
            score=None if vote else score.value,
            extracted=score.extracted if len(score.extracted or "") <= _LONGEST_ANSWER else None,
            reason=score.reason,
            extra=score.extra,
        )


def _twice(place: str, key: str, what: str) -> InputError:
    return InputError(
        f"{place}: an earlier row has question {key} with another {what}, so the file mixes two "
        "runs. Give each run its own files."
    )
