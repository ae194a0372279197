"""The result of a diff, as `--json` prints it. `before` is release A, and `after` is B."""

from typing import Any, Literal

from msgspec import Struct

from ledger.schemas.cautions import Caution
from ledger.schemas.shown import Rows, Shown

Relation = Literal["same", "successor", "predecessor", "fork", "unrelated"]
Stage = Literal["question", "response", "grading"]


class Side(Struct):
    name: str
    origin: str
    sha256: str
    events: int


class Counts(Struct):
    added: int = 0
    removed: int = 0
    changed: int = 0

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)


class ItemCounts(Counts):
    answer_changed: int = 0


class GenerationCounts(Counts):
    response_changed: int = 0
    prompt_changed: int = 0
    seed_changed: int = 0


class VerdictCounts(Counts):
    vote_changed: int = 0
    key_changed: int = 0


class ItemChange(Struct):
    key: str
    fields: list[str]


class RunSummary(Struct):
    name: str
    type: str
    model: str | None
    used: bool


class Setting(Struct):
    """A null side is unknown."""

    name: str
    before: Any
    after: Any


class TextChange(Struct):
    """`lines` is a unified diff without its file header."""

    name: str
    lines: list[str]


class RunChange(Struct):
    before: str
    after: str
    settings: list[Setting]
    prompts: list[TextChange]


class Runs(Struct):
    added: list[RunSummary]
    removed: list[RunSummary]
    changed: list[RunChange]


class Paired(Struct):
    """The change on the `n` shared questions, with a 95% interval, or the reason for none."""

    n: int
    value: float | None
    stderr: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    reason: str | None = None


class Part(Struct):
    """A share of an accuracy's change. The fractions in `exact` add up without rounding."""

    value: float
    exact: str
    questions: int


class Flip(Struct):
    """A shared question whose share of correct attempts changed."""

    key: str
    before: float
    after: float
    stage: Stage


class Move(Struct):
    """How far a correction moved an overall figure. Corrections of one question share a move."""

    metric: str
    run: str
    grader: str | None
    by: dict[str, str]
    change: float


class Correction(Struct, kw_only=True):
    """`what` names the thing corrected, such as "answer 0". What was erased has no `before`."""

    kind: Literal["key", "label", "retracted", "erased", "replaced"]
    what: str
    question: str | None
    category: str | None
    run: str | None = None
    before: str | None
    after: str | None
    reason: str | None
    author: str
    moved: list[Move] = []


class FigureChange(Struct, kw_only=True):
    """A figure under its name in B, or in A if it was removed.

    `parts` has the three stages and `question_set`. Only figures over all questions list `flips`.
    """

    metric: str
    run: str
    grader: str | None
    by: dict[str, str]
    baseline: str | None
    status: Literal["added", "removed", "changed", "same"]
    before: float | None = None
    after: float | None = None
    change: float | None = None
    paired: Paired | None = None
    parts: dict[str, Part] | None = None
    flips: list[Flip] = []
    warnings: list[str] = []
    cautions_before: list[Caution] = []
    cautions_after: list[Caution] = []


class Diff(Shown, Struct, kw_only=True):
    """`relation` says what B is to A. Their logs begin with the same `shared_events` events."""

    before: Side
    after: Side
    relation: Relation
    shared_events: int
    differs: bool
    runs: Runs
    items: ItemCounts
    changed_items: list[ItemChange]
    conversions: Counts
    generations: GenerationCounts
    verdicts: VerdictCounts
    annotations: Counts
    other_events: Counts
    corrections: list[Correction]
    gates: list[Setting]
    figures: list[FigureChange]

    def summary(self) -> str:
        moved = sum(figure.status != "same" for figure in self.figures)
        return (
            f"From {self.before.name} to {self.after.name}: {moved:,} of {len(self.figures):,} "
            "figures differ"
        )

    def rows(self) -> Rows:
        moved = (f for f in self.figures if f.status != "same" and not f.by)
        return [
            ["figure", "run", "before", "after"],
            *([f.metric, f.run, f.before, f.after] for f in moved),
        ]
