"""A log as a release sees it: which runs count, who graded them, and what goes with what."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from ledger.errors import InputError
from ledger.log.entry import Event
from ledger.log.relations import Relations
from ledger.schemas.release import Comparison, ReleaseOptions
from ledger.schemas.runs import Run
from ledger.scoring.format_1 import rules_of
from ledger.scoring.pairing import pair
from ledger.scoring.regraded_runs import current_name, replaced
from ledger.scoring.relations.measures import Measure, Valued, ratings_of
from ledger.scoring.relations.outcomes import Score
from ledger.scoring.relations.panels import Panel, answers, is_partial, panels_of, voters
from ledger.scoring.subgroups import Group, subgroups

R = TypeVar("R")


_RANKS = {"model": 3, None: 3, "rule": 2, "person": 1}


class Compared(NamedTuple):
    """Two panels. `pairs` names a table of the `question` and `partner` that they share."""

    run: Panel
    baseline: Panel
    pairs: str
    questions: int

    @property
    def scores(self) -> str:
        """A query for the run's `scores` at the paired questions, with `partner` and, as
        `baseline_planned` and so on, the baseline's counts."""
        return paired_scores(self.pairs, self.run, self.baseline)


def nothing_shared(run: str, baseline: str) -> InputError:
    return InputError(
        f"runs {run!r} and {baseline!r} share no question, so they cannot be compared. An equal "
        "id is not enough: the text, options and key must agree, or one must be a rewrite or "
        "translation of the other. Record both --on one run of questions, or give translations "
        "the columns language and question_id_src."
    )


def paired_scores(pairs: str, run: Panel, baseline: Panel) -> str:
    theirs = ", ".join(f"b.{name} AS baseline_{name}" for name in Score._fields)
    return f"""
        SELECT a.*, p.partner, {theirs} FROM {pairs} p
        JOIN scores a ON a.question = p.question AND a.panel = {run.id}
        JOIN scores b ON b.question = p.partner AND b.panel = {baseline.id}
    """


class Evidence:
    """What reducers and tables read: a log's relations, under a release's choices."""

    def __init__(self, log: Relations, options: ReleaseOptions | None = None) -> None:
        self.log, self.format = log, log.format
        self.options = options or ReleaseOptions()
        named = [name for pair in self.options.compare for name in (pair.run, pair.baseline)]
        for name in [*named, *(self.options.runs or ())]:
            if not log.counts(log.run(name)):
                raise InputError(f"run {name!r} is unfinished or retracted, so it cannot be used")
        chosen = {current_name(log, name) for name in self.options.runs or ()}
        self._chosen = None if self.options.runs is None else {*chosen, *named}

    @cached_property
    def runs(self) -> list[Event[Run]]:
        """The runs of answers that are aggregated, in log order."""
        log, chosen = self.log, self._chosen
        if chosen is not None:  # naming a grader names the run that it graded
            graded = (log.on(log.runs[name]) for name in chosen)
            chosen = chosen | {run.key for run in graded if run and run.data.type == "generation"}
        return [
            run
            for run in log.runs.values()
            if log.counts(run) and (chosen is None or run.key in chosen) and answers(log, run)
        ]

    def readers(self, run: Event[Run], type: str) -> list[Event[Run]]:
        """The runs that count, read `run`, and are of a type, such as "usage" or "grading"."""
        return [r for r in self.log.readers(run) if r.data.type == type and self.log.counts(r)]

    def graders(self, run: Event[Run]) -> list[Event[Run]]:
        """The runs whose verdicts grade `run`: itself, if its files had scores, and others.

        Labels on a sample are a reference for calibration, and no grader. A rule's verdicts give
        way to their regrading.
        """
        others = [other for other in self.readers(run, "grading") if other.data.sample is None]
        others = [other for other in others if other not in self.log.once(replaced)]
        named = [other for other in others if other.key in (self._chosen or ())]
        if not all(is_partial(self.log, grader) for grader in named):
            others = named
        return [run, *others] if voters(self.log, run) else others

    @cached_property
    def panels(self) -> list[Panel]:
        """Every aggregated run under each of its graders. Continuous scores are not among them."""
        return [
            panel
            for run in self.runs
            for graders in [self.graders(run)]
            for panel in panels_of(self.log, run)
            if panel.grader_run in graders
        ]

    @cached_property
    def gradings(self) -> list[Panel]:
        """The panels that give an accuracy: all but people's labels on part of a run."""
        return [panel for panel in self.panels if not panel.partial]

    def panels_of(self, name: str) -> Sequence[Panel]:
        return self._panels_by_run.get(name, ())

    def gradings_of(self, name: str) -> list[Panel]:
        return [panel for panel in self.panels_of(name) if not panel.partial]

    @cached_property
    def _panels_by_run(self) -> dict[str, list[Panel]]:
        found = defaultdict(list)
        for panel in self.panels:
            found[panel.run.key].append(panel)
        return found

    def panel(self, parameters: Mapping[str, Any]) -> Panel:
        """The panel that a reducer's parameters name: `run`, `grader`, and maybe `score`."""
        run, grader, score = (parameters.get(name) for name in ("run", "grader", "score"))
        for panel in self.panels_of(run or ""):
            if (panel.grader, panel.by.get("score")) == (grader, score):
                return panel
        raise InputError(f"run {run!r} has no grader {grader!r} in this release")

    def main_grading(self, name: str) -> Panel:
        """The panel that speaks for a run: the newest by models, or rule, people, source."""
        own = [panel for panel in self.gradings_of(name) if not panel.by]
        if not own:
            raise InputError(
                f"run {name!r} has no verdicts to compare, or scores on the other's scale. "
                f"Grade it first, for example with `ledger grade {name} --rule choice`."
            )
        return max(
            reversed(own), key=lambda p: 0 if p.score else _RANKS[p.grader_run.data.graded_by]
        )

    def compared(self, panel: Panel, baseline: str) -> Compared:
        """`panel` against the baseline's panel of the same rule or score, or its main one."""

        def method(other: Panel) -> object:
            plan = other.grader_run.data
            if plan.rule and rules_of(self.log).pairs_across_rule_versions:
                return plan.rule.partition("@")[0], plan.parameters
            return other.score or (plan.graded_by, plan.rule, plan.parameters, sorted(other.judges))

        alike = [other for other in self.gradings_of(baseline) if method(other) == method(panel)]
        return self.paired(panel, alike[-1] if alike else self.main_grading(baseline))

    def paired(self, run: Panel, baseline: Panel) -> Compared:
        return self.log.once(_paired, run, baseline)

    def comparison(self, pair: Comparison) -> Compared:
        """What `--compare` asks for: the run's main grading against the baseline."""
        compared = self.compared(self.main_grading(pair.run), pair.baseline)
        if not compared.questions:
            raise nothing_shared(pair.run, pair.baseline)
        return compared

    @cached_property
    def comparisons(self) -> list[Compared]:
        """Those of `--compare` between accuracies. Any other must be between means."""
        found = []
        for each in self.options.compare:
            graded = self.gradings_of(each.run) and self.gradings_of(each.baseline)
            if graded or not self.compared_means(each.run, each.baseline):
                found.append(self.comparison(each))
        return found

    def measures_of(self, name: str) -> list[Measure]:
        """Every way in which a run is scored. The one that speaks for it comes first."""
        return self._measures.get(name, [])

    @cached_property
    def _measures(self) -> dict[str, list[Measure]]:
        def standing(measure: Measure) -> tuple[object, ...]:
            grader = measure.grader_run
            names = [voter.name for voter in voters(self.log, grader)]
            place = names.index(measure.score) if measure.score in names else 0
            rank = 0 if grader is measure.run else _RANKS[grader.data.graded_by]
            return bool(measure.against), -rank, -grader.position, place, bool(measure.by)

        return {
            run.key: sorted(
                [
                    *map(Measure.of, self.gradings_of(run.key)),
                    *(each for g in self.graders(run) for each in ratings_of(self.log, g)),
                ],
                key=standing,
            )
            for run in self.runs
        }

    def measure(self, metric: str, figure: Mapping[str, Any]) -> Measure | None:
        """The one that a figure's `run`, `grader` and `score` name."""
        named = metric, figure.get("grader"), figure.get("score")
        own = self.measures_of(figure["run"])
        return next((m for m in own if (m.metric, m.grader, m.by.get("score")) == named), None)

    def counterpart(self, measure: Measure, name: str) -> Measure | None:
        """The measure of another run that is most like this one, if any can be compared with it."""
        fitting = [other for other in self.measures_of(name) if other.is_like(measure)]
        alike = [other for other in fitting if other.method == measure.method]
        alike.sort(key=lambda other: other.by != measure.by)
        headlines = [other for other in fitting if not other.by and not measure.by]
        return next(iter(alike or headlines), None)

    def compared_means(self, run: str, baseline: str) -> list[tuple[Measure, Measure]]:
        means = [measure for measure in self.measures_of(run) if measure.metric == "mean"]
        return [(own, other) for own in means if (other := self.counterpart(own, baseline))]

    def pairs(self, own: Measure, other: Measure) -> str:
        """The name of a table of the `question` and `partner` that two measures share."""
        return self.log.once(shared_questions, own.rows, other.rows)

    def paired_values(self, own: Measure, other: Measure) -> str:
        """A query for the rows of `own` with a `partner`, and its `baseline_value` and so on."""
        theirs = ", ".join(f"b.{name} AS baseline_{name}" for name in Valued._fields)
        return f"""
            SELECT a.*, p.partner, {theirs} FROM {self.pairs(own, other)} p
            JOIN ({own.rows}) a USING (question) JOIN ({other.rows}) b ON b.question = p.partner
        """

    def groups(self, sql: str, row: Callable[..., R]) -> Mapping[Any, list[Group[R]]]:
        """`subgroups`, worked out once. So write the query for all runs or panels together."""
        return self.log.once(subgroups, sql, row)


def _paired(log: Relations, run: Panel, baseline: Panel) -> Compared:
    name = f"pairs_{run.id}_{baseline.id}"
    own, other = (f"FROM scores WHERE panel = {panel.id}" for panel in (run, baseline))
    if rules_of(log).pairs_by_content:
        pair(log, name, own, other)
    else:
        both = f"FROM ({own}) a JOIN ({other}) b USING (key)"
        log.create(name, f"SELECT a.question, b.question AS partner {both}")
    return Compared(run, baseline, name, log.value(f"SELECT count(*) FROM {name}"))


def shared_questions(log: Relations, own: str, other: str) -> str:
    """The name of a table of `question` and `partner`, given a query for each side's."""
    pair(log, name := log.new_name(), own, other)
    return name
