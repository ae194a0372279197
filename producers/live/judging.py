"""A panel of models that each give a response a verdict, a rating or a preference."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import product

import msgspec

from ledger.errors import InputError
from ledger.log.entry import Entry
from ledger.log.relations import Relations
from ledger.producers.engines import check_settings
from ledger.producers.engines.interface import CallFailure, Reply, Request
from ledger.producers.ingest.writing.declared import read_scale
from ledger.producers.live import judge_prompts, plans, prompts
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
from ledger.producers.slots import Held, explain_failures, held, planned_attempts
from ledger.schemas.base import escape
from ledger.schemas.evidence import (
    EMPTY_RULE,
    UNANSWERED_RULE,
    Failure,
    Generation,
    Order,
    Verdict,
    seat_name,
)
from ledger.schemas.messages import as_text
from ledger.schemas.runs import Instrument, Judge, Run, Sampling
from ledger.schemas.study import GradingStep, Prompt
from ledger.scoring.judge_replies import CURRENT_READER, LABELS, Reading, read_vote
from ledger.scoring.judge_scores import PREFERENCE, RATING, TRANSCRIPT, Scored, read_new
from ledger.scoring.regrading import misread
from ledger.scoring.relations.annotations import corrections_of
from ledger.scoring.relations.questions import Correction, Question
from ledger.scoring.relations.votes import VoteEvent
from ledger.scoring.rivals import rivals
from ledger.scoring.verdicts import Answered, answered

Said = Reading | Scored

_DEFAULTS = Sampling(temperature=0.0, max_tokens=400)


class Case(msgspec.Struct, frozen=True):
    """What a judge is shown. `key` is the generation's. Beside a `rival`, it is `shown` in turn."""

    key: str
    question: Question
    response: str
    correction: Correction | None = None
    rival: str = ""
    shown: Order | None = None


class VoteSlot(msgspec.Struct, frozen=True, gc=False):
    """A planned vote, and the last event in its slot."""

    generation: Held
    question: Question
    correction: Correction | None
    last: Held | None
    rival: Held | None = None
    shown: Order | None = None

    def inputs(self, log: Relations) -> tuple[Entry, ...]:
        if self.correction is None:
            return (self.generation, self.rival) if self.rival else (self.generation,)
        return self.generation, log.once(Relations.entry, self.correction.annotation)


def design_panel(step: GradingStep, graded: Run, questions: Sequence[Question]) -> Design:
    """Check a step against the run that it grades, and say what it would do. Calls nothing."""
    scale = None if step.scale is None else read_scale(step.scale)
    built_in = judge_prompts.built_in(step, scale, graded, questions)
    members = [plans.judge_settings(judge, step) for judge in step.judges]
    repeats = Counter(member.model for member in members)
    own = Prompt(system=step.system, template=step.template, examples=step.examples)
    constrained = step.output_mode == "constrained"
    judges, callers = [], {}
    for member in members:
        spec = plans.engine_spec(member.model, member)
        sampling = plans.sampling_of(member.model, member, _DEFAULTS)
        check_settings(spec, sampling, constrained=constrained)
        schema = prompts.object_schema(
            reason=prompts.reason_schema(sampling.max_tokens),
            **judge_prompts.answer_schema(step, scale),
        )
        model = plans.model_name(spec)
        name = f"{model}#{member.label}" if repeats[member.model] > 1 and member.label else model
        if name in callers:
            raise InputError(f"{model} is on the panel twice. Give each its own label, or drop one")
        instrument = prompts.make_instrument(built_in, own, schema if constrained else None)
        callers[name] = Caller(spec, sampling, instrument, built_in)
        judges.append(
            Judge(
                name,
                member.label,
                sampling=msgspec.to_builtins(sampling),
                model=None if name == model else model,
                settings=plans.engine_settings(spec) or None,
            )
        )
    plan = Run(
        step.run_name,
        "grading",
        judges=judges,
        graded_by="model",
        settings={"output_mode": step.output_mode}
        | ({"transcript": True} if step.transcript else {}),
        scale=scale,
    )
    return Design(plan, step.on, callers, step.against)


def _sees_transcripts(plan: Run) -> bool:
    return bool((plan.settings or {}).get("transcript"))


def shown_text(plan: Run, attempt: Answered) -> str:
    """What a panel sees of an attempt."""
    messages = attempt.generation.messages
    return as_text(messages) if messages and _sees_transcripts(plan) else attempt.answer


def _reader(plan: Run, case: Case) -> Callable[[str], Said | None]:
    if not (case.shown or plan.scale or _sees_transcripts(plan)):
        return partial(read_vote, response=case.response)
    reader = PREFERENCE if case.shown else RATING if plan.scale else TRANSCRIPT
    seen = case.response + case.rival
    return partial(read_new, reader=reader, seen=seen, scale=plan.scale, shown=case.shown)


def vote_job(plan: Run, judge: Judge, instrument: Instrument, case: Case) -> Job[Said]:
    """The calls for one vote, from the record alone."""
    question, (letter, reference) = case.question, case.question.under(case.correction)
    options = question.options if "{options}" in (instrument.user_template or "") else None
    if options and letter and reference:
        reference = f"{letter}. {reference}"
    values = {
        "question": (question.text or "").strip(),
        "options": prompts.lettered(options or ()),
        "reference": reference or letter or "",
        "response": case.response,
        "category": question.item.category or "",
    }
    if plan.against or case.shown:
        both = [case.response, case.rival][:: -1 if case.shown == "second" else 1]
        values |= dict(zip(("first_response", "second_response"), both, strict=True))
    request = Request(
        prompts.render(instrument, values, question),
        plans.recorded_sampling(judge.sampling),
        schema=prompts.sent_schema(instrument),
    )
    steps = partial(ask_until_readable, request, _reader(plan, case))
    return Job(f"{case.key}:{escape(seat_name(judge.name, case.shown))}", steps)


def verdict_of(
    judge: Judge, instrument: Instrument, reading: Said, replies: Sequence[Reply]
) -> Verdict:
    reply, wasted = replies[-1], Tokens.of(replies[:-1])
    said = reading if isinstance(reading, Scored) else Scored(CURRENT_READER, reading.verdict, None)
    return Verdict(
        judge=judge.name,
        verdict=next((label for label in LABELS if label == said.value), None),
        score=said.value if isinstance(said.value, float) else None,
        shown=said.shown,
        reason=reading.reason,
        reply=reply.text,
        reader=said.reader,
        reasoning_text=reply.reasoning,
        judge_model=judge.label,
        model=reply.served_model,
        judge_finish_reason=reply.finish_reason,
        tokens_in=reply.prompt_tokens,
        tokens_out=reply.output_tokens,
        failed_tokens_in=wasted.prompt,
        failed_tokens_out=wasted.output,
        prompts=instrument.prompts,
        template=instrument.template,
        output_mode="constrained" if instrument.output_schema else "prompted",
        reasoning_effort=(judge.sampling or {}).get("reasoning_effort"),
        extra=call_details(replies) or None,
        starts_in_reasoning=reply.starts_in_reasoning,
    )


def judge_run(session: Session, step: GradingStep) -> RunReport:
    """Fill the open slots of a panel's run. Judges take turns, so one model is loaded at a time."""
    state = session.relations()
    graded = state.run(step.on)
    if step.against:
        state.run(step.against)
    rows = planned_attempts(state, graded)
    if not any(entry and entry.filled for _, attempts in rows for entry in attempts.values()):
        why = explain_failures(held(state, graded, Generation.kind).values())
        raise InputError(f"run {step.on!r} holds no responses to judge{f': {why}' if why else ''}")
    questions = [question for question, _ in rows]
    design = plans.bind(design_panel(step, graded.data, questions), session, questions)
    design = plans.pin(design, state)
    filler, judges = RunFiller(session, design), design.plan.judges or []
    todo, by_rule = {}, []
    for judge in judges:
        slots = list(open_votes(session, state, step, judge))
        decided = [_without_call(step, judge, slot) for slot in slots]
        by_rule += [
            PendingEvent(d, s.inputs(state), s.last)
            for d, s in zip(decided, slots, strict=True)
            if d
        ]
        todo[judge.name] = [slot for d, slot in zip(decided, slots, strict=True) if d is None]

    def fill(judge: Judge, *, trial: bool = False) -> None:
        caller, slots = design.callers[judge.name], todo[judge.name]
        label = f"{design.plan.name}, {judge.label or judge.name}"
        tasks = _tasks(state, design.plan, judge, caller, slots, by_rule)
        before = partial(_answered_before, session, design, judge)
        filler.fill(label, caller.spec, tasks, len(slots), before, trial=trial)

    if filler.is_new and len(judges) > 1:
        # A plan cannot change, so each server must answer once before the panel is recorded.
        with filler.all_or_nothing():
            for judge in judges:
                if design.callers[judge.name].spec.revision is None:
                    fill(judge, trial=True)
    for judge in judges:
        fill(judge)
    filler.commit(by_rule)
    return filler.finish(_last_votes(session.relations(), design))


def _answered_before(session: Session, design: Design, judge: Judge) -> Request | None:
    state = session.relations()
    run = state.runs.get(design.plan.name)
    votes = held(state, run, Verdict.kind).values()
    seats = [seat_name(judge.name, order) for order in _orders(design.against)]
    own = [v for v in votes if v.filled and v.replied and v.last_part in seats]
    if not own:
        return None
    vote = _vote_at(state, random.choice(own).position)
    (attempt,) = answered(state, "?", vote.subject)
    case = case_of(state, design.plan, vote, attempt)
    return vote_job(design.plan, judge, design.callers[judge.name].instrument, case).first_request()


def case_of(log: Relations, plan: Run, vote: VoteEvent, attempt: Answered) -> Case:
    """What the judge of a recorded vote was shown."""
    case = Case(attempt.entry.key, attempt.question, shown_text(plan, attempt), vote.correction)
    if not plan.against:
        return case
    others = answered(log, "SELECT input FROM inputs WHERE event = ?", vote.position)
    rival = "".join(shown_text(plan, each) for each in others)
    return msgspec.structs.replace(case, rival=rival, shown=log.read(vote.position).shown)


def _orders(against: str | None) -> Sequence[Order | None]:
    return ("first", "second") if against else (None,)


def _vote_at(log: Relations, position: int) -> VoteEvent:
    return next(log.typed(VoteEvent, "FROM vote_events WHERE position = ?", position))


def open_votes(
    session: Session, state: Relations, step: GradingStep, judge: Judge
) -> Iterator[VoteSlot]:
    """The slots to fill. A vote that an older reader took wrongly leaves its slot open."""
    run = state.runs.get(step.run_name)
    doubted = misread(state, run) if run else {}
    votes = held(state, run, Verdict.kind)
    corrections = corrections_of(state) if step.corrected else {}
    graded, rival_run = state.run(step.on), state.runs.get(step.against or "")
    partners = state.once(rivals, graded, rival_run) if rival_run else {}
    theirs = {each.position: each for each in held(state, rival_run, Generation.kind).values()}
    for question, attempts in planned_attempts(state, graded)[: session.limit]:
        correction = corrections.get(question.position)
        for generation, order in product(attempts.values(), _orders(step.against)):
            if generation is None or not generation.filled:
                continue
            rival = theirs.get(partners.get(generation.position, -1))
            last = votes.get(f"{generation.key}:{escape(seat_name(judge.name, order))}")
            slot = VoteSlot(generation, question, correction, last, rival, order)
            # A vote under a corrected key stands until its annotation falls.
            stands = last and last.filled and not step.corrected
            inputs = [generation.position, *([correction.annotation] if correction else [])]
            inputs += [rival.position] if rival else []
            if last and last.position in doubted:
                under = correction or _vote_at(state, last.position).correction
                yield VoteSlot(generation, question, under, last)
            elif not stands and session.is_open(last, inputs):
                yield slot


def _without_call(step: GradingStep, judge: Judge, slot: VoteSlot) -> Verdict | Failure | None:
    """An empty response is rated and compared like any other."""
    if slot.shown and slot.rival is None:
        return Failure("verdict", "the other run has no answer", seat_name(judge.name, slot.shown))
    if slot.generation.empty and not (step.scale or step.against):
        return Verdict(judge.name, "no_answer", rule=EMPTY_RULE, judge_model=judge.label)
    if step.needs_reference and not any(slot.question.under(slot.correction)):
        return Failure("verdict", "the question has no reference", judge.name)
    return None


def _tasks(
    state: Relations,
    plan: Run,
    judge: Judge,
    caller: Caller,
    slots: list[VoteSlot],
    by_rule: list[PendingEvent],
) -> Iterator[Task[Said]]:
    """Responses are read as they are needed. Those without a text or an answer go to `by_rule`."""

    def event(seat: str, done: Done[Said]) -> Verdict | Failure:
        if isinstance(done.outcome, CallFailure):
            return failure_of("verdict", seat, done.outcome.reason, done.replies)
        return verdict_of(judge, caller.instrument, done.outcome, done.replies)

    def texts(positions: Iterable[int]) -> Iterator[tuple[int, str | None]]:
        for each in answered(state, state.listed(positions)):
            known = each.generation.response_text is not None
            yield each.entry.position, shown_text(plan, each) if known else None

    by_generation = defaultdict(list)
    for slot in slots:
        by_generation[slot.generation.position].append(slot)
    others = dict(texts({slot.rival.position for slot in slots if slot.rival}))
    for position, text in texts(by_generation):
        for slot in by_generation[position]:
            seat, inputs = seat_name(judge.name, slot.shown), slot.inputs(state)
            rival = others[slot.rival.position] if slot.rival else ""
            if text is None or rival is None:
                failure = Failure("verdict", "the attempt was recorded without its text", seat)
                by_rule.append(PendingEvent(failure, inputs, slot.last))
            elif not (text.strip() or plan.scale or plan.against):
                vote = Verdict(
                    judge.name, "no_answer", rule=UNANSWERED_RULE, judge_model=judge.label
                )
                by_rule.append(PendingEvent(vote, inputs, slot.last))
            else:
                case = Case(
                    slot.generation.key, slot.question, text, slot.correction, rival, slot.shown
                )
                job = vote_job(plan, judge, caller.instrument, case)
                yield Task(job, partial(event, seat), inputs, slot.last)


def _last_votes(state: Relations, design: Design) -> list[Held | None]:
    votes = held(state, state.runs.get(design.plan.name), Verdict.kind)
    return [
        votes.get(f"{question.key}:{attempt}:{escape(seat_name(judge, order))}")
        for question, attempts in planned_attempts(state, state.run(design.on))
        for attempt in attempts
        for judge in design.callers
        for order in _orders(design.against)
    ]
