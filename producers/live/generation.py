"""Having a model answer each question of a run, closed or open, several times."""

import logging
import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from hashlib import sha256
from itertools import islice

import msgspec
from msgspec.structs import replace

from ledger.errors import InputError
from ledger.log.relations import Relations
from ledger.producers.engines import check_settings, engine_class
from ledger.producers.engines.interface import CallFailure, Reply, Request
from ledger.producers.live import plans, prompt_texts
from ledger.producers.live.execution.jobs import Done, Job, ask_once
from ledger.producers.live.plans import Caller, Design
from ledger.producers.live.prompts import lettered, make_instrument, render
from ledger.producers.live.run_loop import PendingEvent, RunFiller, RunReport, Task
from ledger.producers.live.seeds import engine_seed, request_seed
from ledger.producers.live.session import Session, was_broken_off
from ledger.producers.live.structured_replies import failure_of
from ledger.producers.slots import Held, explain_failures, held
from ledger.producers.templates import BuiltIn
from ledger.schemas.evidence import Conversion, Failure, Generation
from ledger.schemas.runs import Instrument, Run, Sampling, Seeds
from ledger.schemas.study import GenerationStep, Prompt
from ledger.scoring.question_sets import question_set
from ledger.scoring.relations.questions import Question, offered_by

_log = logging.getLogger(__name__)

_CARRIED_AT_ONCE = 2000
_DEFAULTS = Sampling(temperature=1.0, max_tokens=2048)
_PROMPTS = {
    "closed": BuiltIn(None, prompt_texts.CLOSED_TEMPLATE, ("question", "options")),
    "open": BuiltIn(None, prompt_texts.OPEN_TEMPLATE, ("question",)),
}


class AttemptSlot(msgspec.Struct, frozen=True, gc=False):
    """A planned attempt, and the last event in its slot."""

    question: Question
    attempt: int
    last: Held | None


def design_generation(step: GenerationStep, has_options: bool) -> Design:
    """Check a step, and say what it would do. Calls nothing."""
    form = step.format or ("closed" if has_options else "open")
    unseeded = "seed" in (step.omit or ())
    can_seed = "seed" in engine_class(step.model).settings and not unseeded
    kind = step.seeding or ("per_request" if can_seed or step.seed is not None else "none")
    if unseeded and kind != "none":
        raise InputError("the seed is omitted, so seed and seeding mean nothing. Remove them")
    if kind == "none" and step.seed is not None:
        raise InputError('a seed is given, but seeding is "none". Remove one of them')
    seeds = Seeds(kind, None if kind == "none" else step.seed or 0)
    own = Prompt(system=step.system, template=step.template, examples=step.examples)
    caller = Caller(
        plans.engine_spec(step.model, step),
        plans.sampling_of(step.model, step, _DEFAULTS),
        make_instrument(_PROMPTS[form], own, None),
        _PROMPTS[form],
    )
    seeded = replace(caller.spec, engine_seed=engine_seed(seeds, 0))
    check_settings(seeded, caller.sampling, seeded=kind == "per_request")
    plan = Run(
        step.name,
        "generation",
        seeds=msgspec.to_builtins(seeds),
        attempts=step.attempts,
        limit=step.limit,
    )
    return Design(plans.single_model_plan(plan, caller, {"format": form}), step.on, {"": caller})


def recorded_seeds(plan: Run) -> Seeds:
    try:
        return msgspec.convert(plan.seeds or {"kind": "none"}, Seeds)
    except msgspec.ValidationError as error:
        raise InputError(f"the seeds of run {plan.name!r} cannot be used again: {error}") from None


def request_for(plan: Run, instrument: Instrument, question: Question, attempt: int) -> Request:
    """The request of one slot, from the record alone."""
    values = {"question": (question.text or "").strip(), "category": question.item.category or ""}
    if (plan.settings or {}).get("format") == "closed":
        values["options"] = lettered(question.options or ())
    return Request(
        render(instrument, values, question),
        plans.recorded_sampling(plan.sampling),
        request_seed(recorded_seeds(plan), question.key, attempt),
    )


def attempt_job(question: Question, attempt: int, request: Request) -> Job[Reply]:
    return Job(f"{question.key}:{attempt}", partial(ask_once, request))


def generation_of(seeds: Seeds, attempt: int, request: Request, reply: Reply) -> Generation:
    return Generation(
        attempt=attempt,
        response_text=reply.text,
        prompt=request.messages[-1].content,
        reasoning_text=reply.reasoning,
        seed=engine_seed(seeds, attempt) if request.seed is None else request.seed,
        finish_reason=reply.finish_reason,
        prompt_tokens=reply.prompt_tokens,
        output_tokens=reply.output_tokens,
        reasoning_tokens=reply.reasoning_tokens,
        model=reply.served_model,
        prompt_token_ids_sha256=reply.prompt_ids_sha256,
        output_token_ids=reply.output_token_ids,
        starts_in_reasoning=reply.starts_in_reasoning,
    )


def check_questions(plan: Run, questions: Sequence[Question]) -> None:
    """Refuse, before any call, questions that the prompt cannot show."""
    closed = (plan.settings or {}).get("format") == "closed"
    for question in questions:
        if not (question.text or "").strip():
            raise InputError(f"question {question.key} has no text to ask. Record it with its text")
        if closed and not question.options:
            raise InputError(
                f"question {question.key} has no options, so run {plan.name!r} cannot ask it "
                'closed. Set format = "open", or give it options'
            )
        lettered(question.options or () if closed else ())


def questions_to_answer(state: Relations, step: GenerationStep) -> list[Question]:
    source = question_set(state, state.run(step.on))
    questions = list(offered_by(state, source, step.limit))
    if not questions and (decisions := held(state, state.run(step.on), Conversion.kind)):
        why = explain_failures(decisions.values()) or (
            f"it dropped them all. `ledger log --run {step.on}` lists its decisions"
        )
        raise InputError(f"conversion {step.on!r} kept no question for {step.name!r}: {why}")
    if not questions:
        raise InputError(
            f"run {step.on!r} offers no questions for {step.name!r} to answer. "
            "`on` must name a source, or a conversion that kept some"
        )
    return questions


def generate(session: Session, step: GenerationStep) -> RunReport:
    """Fill the open slots of a run of generations."""
    state = session.relations()
    questions = questions_to_answer(state, step)
    design = design_generation(step, any(question.options for question in questions))
    asked = [question for question in questions[: session.limit] if question.askable]
    check_questions(design.plan, asked)
    design = plans.pin(plans.bind(design, session, questions), state)
    filler = RunFiller(session, design)
    todo = [
        slot
        for slot in attempt_slots(state, step, asked)
        if session.is_open(slot.last, [slot.question.event])
    ]

    def answered_before() -> Request | None:
        slots = attempt_slots(state, step, questions)
        filled = [slot for slot in slots if slot.last and slot.last.filled]
        return _request(design, random.choice(filled)) if filled else None

    _fill(filler, state, design, _carry_over(filler, state, design, todo), answered_before)

    state = session.relations()
    lasts = [slot.last for slot in attempt_slots(state, step, questions)]
    report = filler.finish(lasts)
    if cut := sum(last.live and was_broken_off(last) for last in lasts if last):
        _log.warning(
            "%s: the server broke off %d of the recorded responses, and they count as answers. "
            "Ask for them again with --retry-failed",
            *(step.name, cut),
        )
    if report.added and _all_identical(state, [last for last in lasts if last and last.filled]):
        _log.warning(
            "%s: the attempts at each question are all identical, so they are worth one. "
            "Check that the temperature is above 0 and that the engine honours it and the seed",
            step.name,
        )
    return report


def attempt_slots(
    state: Relations, step: GenerationStep, questions: Sequence[Question]
) -> Iterator[AttemptSlot]:
    slots = held(state, state.runs.get(step.name), Generation.kind)
    for question in questions:
        for attempt in range(step.attempts):
            yield AttemptSlot(question, attempt, slots.get(f"{question.key}:{attempt}"))


def _carry_over(
    filler: RunFiller, state: Relations, design: Design, todo: list[AttemptSlot]
) -> list[AttemptSlot]:
    """Keep the answers to questions that were corrected in nothing that the model saw.

    Returns the slots that still need a call.
    """
    stale = {
        slot.last.position: slot
        for slot in todo
        if slot.last and slot.last.status == "stale" and slot.last.kind == Generation.kind
    }
    kept: set[int] = set()
    answers = state.data(stale) if stale else iter(())
    while some := list(islice(answers, _CARRIED_AT_ONCE)):
        events = []
        for position, generation in some:
            slot = stale[position]
            if generation.prompt == _request(design, slot).messages[-1].content:
                events.append(PendingEvent(generation, (slot.question.entry(state),), slot.last))
                kept.add(position)
        filler.commit(events)
    return [slot for slot in todo if not (slot.last and slot.last.position in kept)]


def _request(design: Design, slot: AttemptSlot) -> Request:
    return request_for(design.plan, design.callers[""].instrument, slot.question, slot.attempt)


def _fill(
    filler: RunFiller,
    state: Relations,
    design: Design,
    todo: list[AttemptSlot],
    answered_before: Callable[[], Request | None],
) -> None:
    name, seeds, spec = design.plan.name, recorded_seeds(design.plan), design.callers[""].spec

    def task(slot: AttemptSlot) -> Task[Reply]:
        request = _request(design, slot)

        def event(done: Done[Reply]) -> Generation | Failure:
            if isinstance(done.outcome, CallFailure):
                return failure_of(
                    "generation", str(slot.attempt), done.outcome.reason, done.replies
                )
            return generation_of(seeds, slot.attempt, request, done.outcome)

        job = attempt_job(slot.question, slot.attempt, request)
        return Task(job, event, (slot.question.entry(state),), slot.last)

    by_engine: dict[int | None, list[AttemptSlot]] = {}
    for slot in todo:
        by_engine.setdefault(engine_seed(seeds, slot.attempt), []).append(slot)
    for seed, slots in sorted(by_engine.items(), key=lambda group: group[0] or 0):
        label = name if seed is None else f"{name}, attempt {slots[0].attempt}"
        seeded = replace(spec, engine_seed=seed)
        filler.fill(label, seeded, map(task, slots), len(slots), answered_before)


def _all_identical(state: Relations, generations: Sequence[Held]) -> bool:
    questions = {each.position: each.stands_on[0] for each in generations}
    first: dict[int, bytes] = {}
    for position, generation in state.data(questions):
        digest = sha256((generation.response_text or "").encode()).digest()
        if first.setdefault(questions[position], digest) != digest:
            return False
    return len(generations) > len(first)
