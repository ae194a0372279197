"""Turning multiple-choice questions into open ones, in three recorded stages.

The filter sees options and answer. The rescoring sees the same of those that the filter rejected,
and nothing of its decision. The rewrite sees the stem only, so it cannot leak the answer.
"""

import random
from collections.abc import Callable, Mapping
from functools import partial

import msgspec

from ledger.errors import InputError
from ledger.log.entry import Entry
from ledger.log.relations import Relations
from ledger.producers import slots
from ledger.producers.engines import check_settings
from ledger.producers.engines.interface import CallFailure, Request
from ledger.producers.live import plans, prompt_texts, prompts
from ledger.producers.live.execution.jobs import Done, Job
from ledger.producers.live.plans import Caller, Design
from ledger.producers.live.run_loop import PendingEvent, RunFiller, RunReport, Task
from ledger.producers.live.session import Session
from ledger.producers.live.structured_replies import (
    Tokens,
    ask_until_readable,
    call_details,
    failure_of,
)
from ledger.producers.slots import Held
from ledger.producers.templates import BuiltIn
from ledger.schemas.base import Json
from ledger.schemas.evidence import Conversion, Failure
from ledger.schemas.runs import Run, Sampling
from ledger.schemas.study import ConversionStep
from ledger.scoring.judge_replies import read_field
from ledger.scoring.question_sets import question_set
from ledger.scoring.relations.questions import Question, offered_by

_DEFAULTS = Sampling(temperature=0.0, max_tokens=1024)
_SCORES = range(1, 11)
_SCREENED = ("question", "options", "answer")


def _boolean(value: object) -> bool | None:
    words = {"true": True, "yes": True, "false": False, "no": False}
    return words.get(str(value).strip().lower())


def _score(value: object) -> int | None:
    return next((n for n in _SCORES if str(value).strip() in (f"{n}", f"{n}.0")), None)


def _question(value: object) -> str | None:
    return (value.strip() or None) if isinstance(value, str) else None


class _Stage(msgspec.Struct, frozen=True):
    prompt: BuiltIn
    field: str
    clean: Callable[[object], object]
    schema: Json


_STAGES = {
    "filter": _Stage(
        BuiltIn(prompt_texts.FILTER_SYSTEM, prompt_texts.SCREEN_TEMPLATE, _SCREENED),
        "unique",
        _boolean,
        {"type": "boolean"},
    ),
    "rescore": _Stage(
        BuiltIn(prompt_texts.RESCORE_SYSTEM, prompt_texts.SCREEN_TEMPLATE, _SCREENED),
        "score",
        _score,
        {"type": "integer", "enum": list(_SCORES)},
    ),
    "rewrite": _Stage(
        BuiltIn(prompt_texts.REWRITE_SYSTEM, prompt_texts.REWRITE_TEMPLATE, ("question",), ()),
        "question",
        _question,
        {"type": "string"},
    ),
}


def design_conversion(step: ConversionStep) -> Design:
    """Check a step, and say what it would do. Calls nothing."""
    spec = plans.engine_spec(step.model, step)
    sampling = plans.sampling_of(step.model, step, _DEFAULTS)
    constrained = step.output_mode == "constrained"
    check_settings(spec, sampling, constrained=constrained)
    callers = {}
    for name, stage in _STAGES.items():
        reason = {} if name == "rewrite" else {"reason": prompts.reason_schema(sampling.max_tokens)}
        schema = prompts.object_schema(**reason, **{stage.field: stage.schema})
        own = getattr(step, name)
        instrument = prompts.make_instrument(stage.prompt, own, schema if constrained else None)
        callers[name] = Caller(spec, sampling, instrument, stage.prompt)
    settings = {"output_mode": step.output_mode, "readmit_from": step.readmit_from}
    plan = plans.single_model_plan(Run(step.name, "conversion"), callers["filter"], settings)
    return Design(plan, step.on, callers)


def is_multiple_choice(question: Question) -> bool:
    return bool(question.text and question.item.option(question.answer))


def stage_request(design: Design, stage: str, question: Question) -> Request:
    values = {"question": (question.text or "").strip(), "category": question.item.category or ""}
    if stage != "rewrite":
        values["options"] = prompts.lettered(question.options or ())
        values["answer"] = f"{question.answer}. {question.item.option(question.answer)}"
    caller = design.callers[stage]
    messages = prompts.render(caller.instrument, values, question)
    return Request(messages, caller.sampling, schema=prompts.sent_schema(caller.instrument))


def _read(stage: str, readmit_from: int, raw: str) -> Conversion | None:
    value, reason = read_field(raw, _STAGES[stage].field, _STAGES[stage].clean)
    match value:
        case bool():
            return Conversion(value, stage, reason=reason)
        case int():
            return Conversion(value >= readmit_from, stage, reason=reason, score=value)
        case str():
            return Conversion(True, stage, open_question=value, reason=reason)
    return None


class Standing(msgspec.Struct, frozen=True):
    """How far a question has come. `due` is the stage that it waits for, if any."""

    passed: list[Held]
    due: str | None


def _standing(question: Question, held: Mapping[str, Held]) -> Standing:
    outcome = held.get(question.key)
    # Deriving a retracted outcome from the same stages again would merely undo the retraction.
    withdrawn = outcome.stands_on if outcome and outcome.status == "retracted" else ()
    passed: list[Held] = []
    due = "filter" if is_multiple_choice(question) else None
    while due:
        entry = held.get(f"{question.key}:{due}")
        if entry is None or not entry.filled or entry.position in withdrawn:
            break
        passed.append(entry)
        if entry.outcome == "kept":
            due = None if due == "rewrite" else "rewrite"
        else:
            due = "rescore" if due == "filter" else None
    return Standing(passed, due)


def _outcome(question: Question, passed: list[Conversion]) -> Conversion:
    if not passed:
        return Conversion(False, reason="It lacks a stem, options or a correct option.")
    stages = {each.stage: each for each in passed}
    decision, rewrite = stages.get("rescore") or stages["filter"], stages.get("rewrite")
    if rewrite is None:
        reason = decision.reason or f"It was rejected, and then scored {decision.score:g} of 10."
        return Conversion(False, reason=reason, score=decision.score)
    return Conversion(
        True,
        open_question=rewrite.open_question,
        reference_answer=question.item.option(question.answer),
        reason=decision.reason,
        score=decision.score,
    )


def _task(
    design: Design,
    step: ConversionStep,
    stage: str,
    question: Question,
    inputs: tuple[Entry, ...],
    last: Held | None,
) -> Task[Conversion]:
    def event(done: Done[Conversion]) -> Conversion | Failure:
        if isinstance(done.outcome, CallFailure):
            return failure_of("conversion", stage, done.outcome.reason, done.replies)
        reply, wasted = done.replies[-1], Tokens.of(done.replies[:-1])
        said = {"finish_reason": reply.finish_reason, "reasoning_text": reply.reasoning}
        return msgspec.structs.replace(
            done.outcome,
            reply=reply.text,
            model=reply.served_model,
            tokens_in=reply.prompt_tokens,
            tokens_out=reply.output_tokens,
            failed_tokens_in=wasted.prompt,
            failed_tokens_out=wasted.output,
            extra=call_details(done.replies) | {name: v for name, v in said.items() if v},
        )

    read = partial(_read, stage, step.readmit_from)
    steps = partial(ask_until_readable, stage_request(design, stage, question), read)
    return Task(Job(f"{question.key}:{stage}", steps), event, inputs, last)


def conversions_held(state: Relations, name: str) -> Mapping[str, Held]:
    return slots.held(state, state.runs.get(name), Conversion.kind)


def questions_to_convert(state: Relations, step: ConversionStep) -> list[Question]:
    questions = list(offered_by(state, question_set(state, state.run(step.on))))
    if not any(map(is_multiple_choice, questions)):
        raise InputError(
            f"run {step.on!r} has no questions with options and an answer for {step.name!r} "
            "to convert"
        )
    return questions


def undecided(
    session: Session, state: Relations, step: ConversionStep
) -> list[tuple[Question, Standing]]:
    held = conversions_held(state, step.name)
    return [
        (question, _standing(question, held))
        for question in questions_to_convert(state, step)[: session.limit]
        if question.status == "live"
        and not ((outcome := held.get(question.key)) and outcome.live)
        and session.is_open(outcome, [question.event])
    ]


def _answered_before(design: Design, state: Relations, step: ConversionStep) -> Request | None:
    held = conversions_held(state, step.name)
    filtered = [q for q in questions_to_convert(state, step) if _standing(q, held).passed]
    return stage_request(design, "filter", random.choice(filtered)) if filtered else None


def convert(session: Session, step: ConversionStep) -> RunReport:
    """Take each undecided question through its remaining stages, then record its outcome."""
    state = session.relations()
    design = plans.bind(design_conversion(step), session, questions_to_convert(state, step))
    design = plans.pin(design, state)
    filler = RunFiller(session, design)
    for stage in _STAGES:
        state, todo = session.relations(), []
        held = conversions_held(state, step.name)
        for question, standing in undecided(session, state, step):
            last = held.get(f"{question.key}:{stage}")
            # A stage that is due and yet filled led to an outcome that was retracted.
            if standing.due == stage and (
                (last and last.filled) or session.is_open(last, [question.event])
            ):
                todo.append((question, last))
        tasks = (_task(design, step, stage, q, (q.entry(state),), last) for q, last in todo)
        before = partial(_answered_before, design, state, step)
        filler.fill(f"{step.name}, {stage}", design.callers[stage].spec, tasks, len(todo), before)

    state = session.relations()
    held = conversions_held(state, step.name)
    ready = [
        (q, standing.passed) for q, standing in undecided(session, state, step) if not standing.due
    ]
    stages = dict(state.data(stage.position for _, passed in ready for stage in passed))
    filler.commit(
        [
            PendingEvent(
                _outcome(question, [stages[stage.position] for stage in passed]),
                (question.entry(state), *passed),
                held.get(question.key),
            )
            for question, passed in ready
        ]
    )
    lasts = conversion_slots(session.relations(), step)
    return filler.finish(lasts)


def conversion_slots(state: Relations, step: ConversionStep) -> list[Held | None]:
    """For each question, its outcome, or else the failure of the stage that it is stuck at."""
    held = conversions_held(state, step.name)

    def last(question: Question) -> Held | None:
        outcome = held.get(question.key)
        stuck = held.get(f"{question.key}:{_standing(question, held).due}")
        return stuck if stuck and stuck.kind == Failure.kind else outcome

    return [last(question) for question in questions_to_convert(state, step)]
