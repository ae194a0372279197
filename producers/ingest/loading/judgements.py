"""How ratings and preferences become runs."""

from collections import Counter, defaultdict
from functools import partial

from msgspec.structs import replace

from ledger.errors import InputError
from ledger.log.entry import Entry, RunEvent
from ledger.producers.files.input_file import InputFile
from ledger.producers.ingest.harnesses.evaluation import (
    Attempt,
    Evaluation,
    imported,
    plain_name,
)
from ledger.producers.ingest.harnesses.judged import Answer, Judged, Judgement
from ledger.producers.ingest.loading.evaluations import record_evaluation
from ledger.producers.ingest.writing.job import Job
from ledger.schemas.evidence import Failure, seat_name
from ledger.schemas.runs import Run


def load_judged(job: Job, judged: Judged) -> None:
    """A run of answers for each model, and one of verdicts for each judge and rival."""
    runs = _record_answers(job, judged)

    def entry(answer: Answer) -> Entry:
        found = job.tx.slot(runs[answer.model], "generation", f"{answer.key}:0")
        assert found is not None
        return found

    panels: dict[tuple[str, str | None, str], list[Judgement]] = defaultdict(list)
    for each in judged.judgements:
        other = each.rival.model if each.rival else None
        panels[each.answer.model, other, each.verdict.judge].append(each)
    for (model, rival, judge), own in panels.items():
        against = f"-vs-{plain_name(rival)}" if rival else ""
        plan = Run(
            f"{runs[model].key}{against}-{plain_name(judge)}",
            "grading",
            on=runs[model].id,
            against=runs[rival].id if rival else None,
            scale=None if rival else judged.scale,
            graded_by="person" if job.options.human else "model",
        )
        writer = job.open_run(plan, list(dict.fromkeys(each.file for each in own)))
        for each in own:
            vote, scale, inputs = each.verdict, writer.run.data.scale, [entry(each.answer)]
            if vote.score is None:
                job.warn("the judge gave no verdict, so it counts as unresolved", each.place)
                seat = seat_name(judge, vote.shown)
                writer.add(Failure("verdict", "the judge gave none", seat), (*inputs,), each.place)
                continue
            if scale and not scale.holds(vote.score):
                job.warn(f"a score outside the scale of {scale} is unresolved", each.place)
            writer.add(vote, (*inputs, *map(entry, filter(None, [each.rival]))), each.place)


def _record_answers(job: Job, judged: Judged) -> dict[str, RunEvent]:
    attempts: dict[str, list[Attempt]] = defaultdict(list)
    files: dict[str, dict[InputFile, None]] = defaultdict(dict)
    for each in judged.judgements:
        if each.rival and each.rival.model == each.answer.model:
            raise InputError(f"{each.place}: both answers are by {each.answer.model}")
        for a in filter(None, [each.answer, each.rival]):
            attempt = Attempt(each.place, a.item, {}, 0, a.generation, [], "", a.cluster, a.key)
            attempts[a.model].append(attempt)
            files[a.model][each.file] = None
    if job.options.model and len(attempts) > 1:
        raise InputError(f"--model names one model, and these files have {len(attempts):,}")
    for name, count in Counter(map(plain_name, attempts)).items():
        if count > 1:
            raise InputError(f"{count} models would give their runs the name {name!r}. Rename one.")
    runs = {}
    for model, own in attempts.items():
        name = job.run_name(plain_name(model), several=len(attempts) > 1)
        plan = partial(replace, imported(model, judged.harness, model)(), name=name)
        evaluation = Evaluation(plan, list(files[model]), own, [])
        runs[model] = record_evaluation(job, evaluation).run
    return runs
