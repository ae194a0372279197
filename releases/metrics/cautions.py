"""What the log says against taking a figure at its face value.

card@2 shows what `Cautions.of` gives, so that never changes for a log. Which methods are outdated
does change, and is in `outdated.py`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import asdict

from ledger.log.entry import Event, RunEvent
from ledger.log.relations import Relations
from ledger.releases.metrics import gates
from ledger.releases.metrics.coverage import shortfall
from ledger.releases.metrics.outdated import Outdated
from ledger.releases.metrics.reducers.accuracy import score_groups
from ledger.schemas.calibration import SCORE_GATES, Gate
from ledger.schemas.cautions import Caution, CautionedFigure
from ledger.schemas.figures import Figure
from ledger.schemas.sealing import Sealed
from ledger.scoring.evidence import Compared, Evidence
from ledger.scoring.relations.measures import Measure, method_of
from ledger.scoring.relations.panels import Panel, answers
from ledger.scoring.seals import current_seals
from ledger.scoring.subgroups import FACET_COLUMNS, Cells, Subgroup, cells, subgroup_of

# What a reader takes for a model's result on a benchmark, unlike tokens or judges' agreement.
_SCORES = frozenset(
    {"accuracy", "accuracy_delta", "corrected_accuracy", "pass_at_k", "mean", "rank"}
    | {"language_gap", "claim", "pass_hat_k", "mean_delta", "win_rate", "bradley_terry"}
)
_EFFECTS = {
    "accuracy_delta": "The difference could lie anywhere between its bounds.",
    "language_gap": "Their results could move the difference.",
    "mean": "Their scores could move the mean.",
    "mean_delta": "Their scores could move the difference.",
    "win_rate": "Their verdicts could move the win rate.",
    "bradley_terry": "Their verdicts could move the strength.",
}
# Columns that belong to a question, although they are not in its text.
_CONTEXT = re.compile(
    r"(?:(?:source|src|input)[_ ])?(?:context|ctx|passage|article|document|paragraph|story|text"
    r"|sentence|premise|hypothesis|dialog(?:ue)?|input|code|schema|table|image|img|audio|video)s?"
    r"[_ ]?(?:\d+|text|url|path|file|name|id)?",
    re.IGNORECASE,
)
# The first and last attempt number at each question, and how many there are.
_ATTEMPTS = f"""
SELECT run, {FACET_COLUMNS}, least, most, size FROM planned JOIN (
    SELECT run, question, min(number) AS least, max(number) AS most, count(*) AS size
    FROM attempts GROUP BY ALL
) USING (run, question)
"""
_ALIKE = """
WITH alike AS (
    FROM planned JOIN wordings USING (question)
    QUALIFY count(*) OVER (PARTITION BY run, wording) > 1
)
SELECT p.run, p.place, p.key, wording, reference, extra, generation,
       p.category, p.task, p.language, p.split
FROM alike p JOIN question_texts q ON q.position = p.question LEFT JOIN (
    SELECT run, question, arg_min(generation, number) AS generation
    FROM attempts SEMI JOIN alike USING (run, question) WHERE status != 'erased' GROUP BY ALL
) a ON a.run = p.run AND a.question = p.question
"""
_ESTIMATES = f"""
SELECT run, {FACET_COLUMNS} FROM attempts JOIN planned USING (run, question)
JOIN recovered USING (generation) JOIN generations g ON g.position = generation
JOIN usages u ON u.position = usage
WHERE g.reasoning_tokens IS NULL AND u.reasoning_tokens IS NOT NULL
  AND reasoning_tokens_source ILIKE '%estimat%'
"""
_KEYS_USED = """
SELECT question, list_sort(list(DISTINCT [correct_answer])) AS used FROM panel_votes
JOIN vote_keys ON vote = position JOIN corrections USING (annotation)
WHERE filled AND panel = {} GROUP BY question
"""


def with_cautions(evidence: Evidence, figures: Sequence[Figure]) -> list[CautionedFigure]:
    """`figures` are all those of one release."""
    cautions, outdated = Cautions(evidence, figures), Outdated(evidence, figures)
    return [
        CautionedFigure(**asdict(figure), cautions=[*cautions.of(figure), *outdated.of(figure)])
        for figure in figures
    ]


class Cautions:
    """For the figures of one release. What several of them share is worked out once."""

    def __init__(self, evidence: Evidence, figures: Sequence[Figure]) -> None:
        self._evidence, self._log = evidence, evidence.log
        self._ranked: dict[object, dict[str, Figure]] = defaultdict(dict)
        for figure in (figure for figure in figures if figure.metric == "rank"):
            self._ranked[(figure.detail or {}).get("peers")][figure.run] = figure
        self._of_run = cache(self._run_cautions)
        self._of_comparison = cache(self._comparison_cautions)
        self._of_ranking = cache(self._ranking_cautions)
        standing = gates.evaluate(self._log)
        self._unmet = [
            (entry.data, each)
            for entry, each in zip(self._log.facts(Gate), standing, strict=True)
            if each.status != "met"
        ]

    def of(self, figure: Figure) -> list[Caution]:
        found: list[Caution] = []
        if figure.metric in _SCORES:
            for name in filter(None, (figure.run, figure.baseline)):
                if name in self._log.runs:
                    found += self._of_run(self._log.runs[name], subgroup_of(figure.by))
        if figure.metric == "accuracy_delta":
            found += self._of_comparison(self._grading(figure), figure.baseline)
        if figure.metric == "mean_delta":
            named = {"run": figure.run, "grader": figure.grader, **figure.by}
            own = self._evidence.measure("mean", named)
            other = own and self._evidence.counterpart(own, figure.baseline or "")
            found += mixed([own, other]) if own and other else []
        if figure.metric == "rank":
            found += self._of_ranking((figure.detail or {}).get("peers"))
        if figure.metric == "reasoning_tokens" or figure.by.get("tokens") == "reasoning":
            found += self._estimated(figure)
        return [*found, *self._unresolved(figure), *self._failed_gates(figure)]

    def _grading(self, figure: Figure) -> Panel:
        return self._evidence.panel({"run": figure.run, "grader": figure.grader, **figure.by})

    def _run_cautions(self, run: RunEvent, subgroup: Subgroup) -> list[Caution]:
        log = self._log
        if not (asked := answers(log, run)) or (subgroup and not self._of_run(run, ())):
            return []
        missing, unseen = log.once(shortfall, run)
        every = log.once(cells, _ATTEMPTS)[run.position]
        attempts = every.of(subgroup)
        where = " in " * bool(subgroup) + " and ".join(" ".join(part) for part in subgroup)
        if unseen or not subgroup:  # nothing tells which subgroup an unseen question is in
            found = _partial(run, asked, missing.of(()).total() + unseen, "")
        else:
            found = _partial(run, attempts.total(), missing.of(subgroup).total(), where)
        first = min([1, *(least for least, _, _ in every.of(()))])
        twins = log.once(_twins)[run.position].of(subgroup)
        repeats = _duplicates(run, sorted(twins), attempts.total(), where)
        return [*_sealed(log, run), *found, *_uneven(run, attempts, first, where), *repeats]

    def _comparison_cautions(self, panel: Panel, baseline: str) -> list[Caution]:
        compared = self._evidence.compared(panel, baseline)
        found = mixed([panel, compared.baseline]) or _mixed_keys(self._log, compared)
        most = min(score_groups(self._evidence, each)[0].n for each in (panel, compared.baseline))
        if compared.questions < most:
            message = (
                f"Only {compared.questions:,} of {most:,} questions are paired between runs "
                f"{panel.run.key} and {baseline}."
            )
            found.insert(0, Caution("partial_coverage", message))
        return found

    def _ranking_cautions(self, peers: str) -> list[Caution]:
        return mixed(list(map(self._grading, self._ranked[peers].values())))

    def _estimated(self, figure: Figure) -> list[Caution]:
        if "usage" not in self._log.kinds:
            return []
        estimates = self._log.once(cells, _ESTIMATES)[self._log.runs[figure.run].position]
        count = estimates.of(subgroup_of(figure.by)).total()
        message = (
            f"{count:,} of {figure.n:,} counts of reasoning tokens are estimates, not measured."
        )
        return [Caution("estimated_tokens", message)] if count else []

    def _unresolved(self, figure: Figure) -> list[Caution]:
        count, planned = figure.unresolved, figure.planned
        if figure.metric == "corrected_accuracy":  # it starts from the grader's accuracy
            questions = score_groups(self._evidence, self._grading(figure))[0]
            count, planned = questions.count(attrgetter("unresolved")), None
        if not count:
            return []
        if figure.metric in _SCORES:
            unit, effect = "attempts", _EFFECTS.get(figure.metric, "They count as not correct.")
        elif figure.metric.startswith("audit_"):
            unit, effect = "sampled questions", "They count as not accepted."
        elif figure.metric == "verdicts":
            unit, effect = "votes", "They are left out."
        else:
            unit, effect = "answers", "They lack a vote that this figure needs, and are left out."
        share = f"{count:,} of {planned:,}" if planned else f"{count:,}"
        return [Caution("unresolved", f"The log leaves {share} {unit} unresolved. {effect}")]

    def _failed_gates(self, figure: Figure) -> Iterator[Caution]:
        sides = [(figure.run, figure.grader)]
        if figure.baseline is not None:
            sides.append((figure.baseline, (figure.detail or {}).get("baseline_grader")))
        for gate, standing in self._unmet:
            if any(self._guards(gate, figure.metric, *side) for side in sides):
                why = f" The deviation: {standing.deviation}" if standing.deviation else ""
                yield Caution("failed_gate", f"The {gates.describe(standing)}.{why}")

    def _guards(self, gate: Gate, metric: str, name: str, grader: str | None) -> bool:
        """Whether a gate was to vouch for the questions or the grader behind a figure."""
        run = self._log.runs.get(name)
        if run is None or gate.run not in [each.key for each in self._log.lineage(run)]:
            return False
        if gate.metric in SCORE_GATES:
            return gate.run == name and metric == gate.metric
        if gate.run != name or run.data.type == "conversion":
            return metric in _SCORES or metric.startswith("audit_")
        if grader is None or gate.grader is not None:
            return grader is not None and grader == gate.grader
        graders = self._evidence.readers(run, "grading")
        panels = [each.key for each in graders if each.data.graded_by in ("model", None)]
        return grader in panels or not panels


def _sealed(log: Relations, run: RunEvent) -> list[Caution]:
    if not run.data.sealed or (seal := log.once(current_seals).get(run.key)) is None:
        return []
    message = f"Run {run.key} is sealed. Its outcomes are the publisher's word until opened."
    if repeats := log.once(_repeats, seal):
        message += f" {repeats:,} of its questions repeat an earlier one."
    return [Caution("sealed", message)]


def _repeats(_: Relations, seal: Event[Sealed]) -> int:
    return sum(bool(question.repeat) for question in seal.data.questions)


def _partial(run: RunEvent, asked: int, more: int, where: str) -> list[Caution]:
    message = f"Run {run.key} covers {asked:,} of {asked + more:,} questions{where}."
    return [Caution("partial_coverage", message)] if more else []


def _uneven(
    run: RunEvent, attempts: Counter[tuple[Any, ...]], first: int, where: str
) -> list[Caution]:
    """Files number their attempts from 0 or from 1, which is `first`."""
    counts = sorted(size for _, _, size in attempts)
    gaps = sum(n for (_, most, size), n in attempts.items() if most - first >= size)
    said = []
    if counts and counts[0] != counts[-1]:
        said.append(f"has from {counts[0]:,} to {counts[-1]:,} attempts at a question")
    if gaps:
        said.append(f"skips attempt numbers at {gaps:,} of {attempts.total():,} questions")
    message = f"Run {run.key} {', and '.join(said)}{where}."
    return [Caution("uneven_attempts", message)] if said else []


def _twins(log: Relations) -> Mapping[int, Cells[tuple[int, str, int]]]:
    """By run, each question that is asked more than once: its place, its key, and which it is.

    One stem with another answer or passage is another question. A file of results leaves its
    passages with the attempts.
    """
    alike = log.kept(_ALIKE)
    attempts = log.scan(
        "SELECT position FROM generations WHERE has_extra AND position IN (SELECT generation "
        f"{alike})"
    )
    contexts = {position: hash(_context(data.extra)) for (position,), data in attempts}
    found: dict[int, Cells[tuple[int, str, int]]] = defaultdict(Cells)
    for run, place, key, wording, reference, extra, attempt, *facets in log.rows(alike):
        own = _context(msgspec.json.decode(extra or "{}"))
        context = hash(own) if own else contexts.get(attempt, hash(own))
        found[run].add(facets, (place, key, hash((wording, reference, context))))
    return found


def _context(extra: Mapping[str, object] | None) -> tuple[str, ...]:
    named = sorted(filter(_CONTEXT.fullmatch, extra or ()))
    return tuple(repr(extra[name]) for name in named) if extra else ()


def _duplicates(
    run: RunEvent, twins: Sequence[tuple[int, str, int]], asked: int, where: str
) -> list[Caution]:
    seen: dict[int, str] = {}
    firsts = [(key, seen.setdefault(which, key)) for _, key, which in twins]
    repeats = [(key, first) for key, first in firsts if key != first]
    if not repeats:
        return []
    again, first = repeats[0]
    message = (
        f"Run {run.key} has a repeat of an earlier question in {len(repeats):,} of "
        f"{asked:,} questions{where}. For one, {again} is {first} again."
    )
    return [Caution("duplicate_questions", message)]


def mixed(gradings: Sequence[Panel | Measure]) -> list[Caution]:
    first = gradings[0]
    for other in gradings[1:]:
        if method_of(other) != method_of(first):
            why = (
                f"{first.run.key} by {method_of(first)}, and {other.run.key} by {method_of(other)}"
            )
        elif unlike := _unlike_panels(first, other):
            why = f"the judges of {first.run.key} and {other.run.key} had other {unlike}"
        else:
            continue
        return [Caution("mixed_methods", f"The runs were graded in different ways: {why}.")]
    return []


def _mixed_keys(log: Relations, compared: Compared) -> list[Caution]:
    """One grader, but only one side was graded again after a key was corrected."""
    own, other = (_KEYS_USED.format(panel.id) for panel in (compared.run, compared.baseline))
    count = "annotation" in log.kinds and log.value(
        f"""
        SELECT count(*) FROM {compared.pairs} p LEFT JOIN ({own}) a USING (question)
        LEFT JOIN ({other}) b ON b.question = p.partner WHERE a.used IS DISTINCT FROM b.used
        """
    )
    message = f"The runs were graded under different keys at {count:,} of the paired questions."
    return [Caution("mixed_methods", message)] if count else []


def _unlike_panels(one: Panel | Measure, other: Panel | Measure) -> str | None:
    """Judges of the same names may still differ. What was not recorded shows no difference."""
    if one.grader_run is one.run or one.grader_run.data.rule is not None:
        return None
    plans = one.grader_run.data, other.grader_run.data
    prompts = [(plan.instrument, plan.instruments) for plan in plans]
    if all(map(any, prompts)) and prompts[0] != prompts[1]:
        return "prompts"
    judges = [
        {j.name: (j.model, j.revision, j.sampling) for j in plan.judges or ()} for plan in plans
    ]
    return "models or settings" if all(judges) and judges[0] != judges[1] else None
