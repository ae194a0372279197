"""The questions behind a figure in both releases, paired by key and counted by what changed."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from ledger.log.relations import Relations, define
from ledger.releases.metrics.policies import POLICIES, SUBJECT, policy_key
from ledger.releases.metrics.tracing import Basis, judged, rows_of
from ledger.scoring.evidence import Evidence
from ledger.scoring.relations.outcomes import VOTES, Labels, Votes
from ledger.scoring.relations.questions import Correction, Key, questions_at
from ledger.scoring.subgroups import CLUSTER, FACETS, UNKNOWN, Cells, Subgroup, is_in
from ledger.verifiers.diff.result import Flip, Stage

JACKKNIFE_GROUPS = 20

_EVENTS_A_PASS = 2_000_000


class Scored(NamedTuple):
    """A question in one release."""

    subject: str
    correct: int
    attempts: int
    baseline: float | None


class Change(NamedTuple):
    """A key that both releases have. Unless `same_question`, it has other words in one language.

    `reworded` says that its wording or its key differs. `cluster` is None if it stands alone.
    """

    old: Scored
    new: Scored
    cluster: str | None
    same_question: bool
    reworded: bool
    revoted: bool
    answered_anew: bool

    @property
    def stage(self) -> Stage:
        return "question" if self.reworded else "response" if self.answered_anew else "grading"


_WORDS = """
SELECT position AS question, item_position, stem != '' AS has_item,
       digest((text, CASE WHEN NOT converted THEN item_options END, status = 'live')) AS words,
       digest([[CASE WHEN NOT converted THEN item_answer END, reference]]) AS recorded
FROM question_texts
"""


def _derive_digests(log: Relations) -> None:
    with log.staging(_WORDS) as words:
        log.create(
            "question_digests",
            f"""
            SELECT question, digests.wording AS item, has_item, words, recorded FROM ({words})
            LEFT JOIN (SELECT position, digests FROM items) ON position = item_position
            """,
        )


# Digests of each question's stem, of what is put to the model, and of its key as recorded.
define("question_digests", _derive_digests)

_ROWS = f"""
SELECT r.key, r.place, r.cluster, r.category, r.task, r.language, r.split, r.correct, r.planned,
       r.baseline, {SUBJECT} AS subject, question, q.item, q.has_item,
       hash(words, CASE WHEN k.keys IS NULL THEN recorded ELSE digest(k.keys) END) AS wording
FROM ({{rows}}) r JOIN question_digests q USING (question) LEFT JOIN {{keys}} k USING (question)
"""
_VOTES = f"""
SELECT question, [votes[2:] FOR votes IN list_sort(list([number, {VOTES}]))] AS votes
FROM outcomes WHERE panel = ? AND NOT unseen AND question % ? = ? GROUP BY question
"""
_KEYS_OF_VOTES = """
SELECT DISTINCT question, annotation, correct_answer, on_item
FROM panel_votes JOIN vote_keys ON vote = position JOIN corrections USING (annotation)
WHERE panel = ? AND status = 'live'
"""
_SCORED = "{0}.subject, {0}.correct, {0}.planned, {0}.baseline"
_SAME_QUESTION = """
coalesce(a.language != '' AND b.language != '' AND a.language != b.language, false)
OR NOT coalesce(a.has_item AND b.has_item, false) OR a.item IS NOT DISTINCT FROM b.item
"""
_CHANGE = f"""
{_SCORED.format("a")}, {_SCORED.format("b")}, b.cluster, {_SAME_QUESTION}, a.wording != b.wording,
a.votes IS DISTINCT FROM b.votes, key IN ({{anew}})
"""


def _change(*row: Any) -> Change:
    return Change(Scored(*row[:4]), Scored(*row[4:8]), *row[8:])


def _rows(evidence: Evidence, basis: Basis) -> str:
    panel, log = judged(evidence, basis).panel, evidence.log
    log.load(
        keys := log.new_name(), "question BIGINT, keys VARCHAR[][]", _other_keys(evidence, basis)
    )
    with log.staging(rows_of(evidence, basis)) as scored:
        rows = log.staged(_ROWS.format(rows=scored, keys=keys))
    votes = log.once(_votes, panel.id if panel and len(panel.judges) > 1 else None)
    return f"SELECT * EXCLUDE (question) FROM ({rows}) LEFT JOIN {votes} USING (question)"


def _votes(log: Relations, panel: int | None) -> str:
    """A table of the votes on each attempt at a question. Lists in the making cannot spill."""
    log.load(name := log.new_name(), "question BIGINT, votes BIGINT[][]", ())
    passes = 0 if panel is None else 1 + log.size // _EVENTS_A_PASS
    for part in range(passes):
        log.execute(f"INSERT INTO {name} {_VOTES}", panel, passes, part)
    return name


def _other_keys(evidence: Evidence, basis: Basis) -> Iterator[tuple[int, list[list[str | None]]]]:
    """The questions that were not scored under their recorded key, with the keys that they were."""
    panel, log = judged(evidence, basis).panel, evidence.log
    if panel is None or "annotation" not in log.kinds:
        return
    used = defaultdict(list)
    for question, *correction in log.rows(_KEYS_OF_VOTES, panel.id) if basis.policy is None else ():
        used[question].append(Correction(*correction))
    which = "SELECT question FROM corrected_keys" if basis.policy else log.listed(used)
    for each in questions_at(log, which):
        keys: set[Key] = set(map(each.under, used[each.position]))
        if basis.policy is not None:
            keys = {policy_key(log, each, corrected=POLICIES[basis.policy].corrected)}
        yield each.position, sorted(map(list, keys), key=str)


class Questions:
    """Those of a basis in each release. `anew` is a query for the keys that were answered anew."""

    def __init__(
        self, before: tuple[Evidence, Basis], after: tuple[Evidence, Basis], anew: str
    ) -> None:
        self.log = log = after[0].log
        with log.in_background(lambda: log.copied(before[0].log, _rows(*before))) as old:
            self.new = log.kept(_rows(*after))
            self.old = old()
        self.judges = judged(*before).judges, judged(*after).judges
        self._both = f"FROM ({self.old}) a JOIN ({self.new}) b USING (key)"
        self._columns = _CHANGE.format(anew=anew)
        self.sides = Cells[Scored](), Cells[Scored]()
        for side, rows in zip(self.sides, (self.old, self.new), strict=True):
            counted = f"SELECT {', '.join(FACETS)}, {_SCORED.format('s')}, count(*) FROM ({rows}) s"
            for *cell, count in log.rows(f"{counted} GROUP BY ALL"):
                side.add(cell[: len(FACETS)], Scored(*cell[len(FACETS) :]), count)
        self.changes: Cells[tuple[tuple[str, ...], Change]] = Cells()
        facets = ", ".join(f"coalesce({s}.{name}, '{UNKNOWN}')" for s in "ab" for name in FACETS)
        for *row, count in log.rows(
            f"SELECT {facets}, {self._columns}, count(*) {self._both} GROUP BY ALL"
        ):
            self.changes.add(row[4:8], (tuple(row[:4]), _change(*row[8:])), count)

    @cached_property
    def flips(self) -> list[Flip]:
        moved = "a.correct::BIGINT * b.planned != b.correct::BIGINT * a.planned"
        rows = self.log.rows(
            f"SELECT key, {self._columns} {self._both} WHERE {moved} ORDER BY b.place"
        )
        changes = ((key, _change(*row)) for key, *row in rows)
        return [
            Flip(key, c.old.correct / c.old.attempts, c.new.correct / c.new.attempts, c.stage)
            for key, c in changes
        ]


class Shared:
    """The questions of one subgroup. Several figures can stand on them.

    `keyed_alike` are the keys that both releases have, and `pairs` those that are one question.
    """

    def __init__(self, questions: Questions, subgroup: Subgroup) -> None:
        self.questions, self._subgroup = questions, subgroup
        self.before, self.after = (side.of(subgroup) for side in questions.sides)
        self.keyed_alike: Counter[Change] = Counter()
        for (facets, change), count in questions.changes.of(subgroup).items():
            if all(facets[FACETS.index(facet)] == name for facet, name in subgroup):
                self.keyed_alike[change] += count
        self.pairs = Counter({c: n for c, n in self.keyed_alike.items() if c.same_question})

    @cached_property
    def panels(self) -> list[list[Counter[Labels]]]:
        """Before and after, the votes in each group of the jackknife. A cluster stays whole."""
        own, (within, names) = self.questions, is_in(self._subgroup)
        rows = list(
            own.log.rows(
                f"""
                WITH parts AS (
                    SELECT (dense_rank() OVER (ORDER BY name) - 1) % {JACKKNIFE_GROUPS} AS part,
                           [a.votes, b.votes] AS sides
                    FROM ({own.old} WHERE {within}) a
                    JOIN (SELECT *, {CLUSTER} AS name {own.new} WHERE {within}) b USING (key)
                    WHERE {_SAME_QUESTION}
                )
                SELECT part, side, votes, count(*) FROM (
                    SELECT part, side, unnest(coalesce(sides[side + 1], [NULL])) AS votes
                    FROM parts, range(2) AS each(side)
                ) GROUP BY ALL
                """,
                *names,
                *names,
            )
        )
        count = 1 + max(part for part, *_ in rows)
        sides: list[list[Counter[Labels]]] = [[Counter() for _ in range(count)] for _ in range(2)]
        for part, side, votes, times in rows:
            if votes is not None:
                sides[side][part][Votes(*votes).labels(len(own.judges[side]))] += times
        return sides
