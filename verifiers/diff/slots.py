"""The events of two runs, paired by key. Only those whose ids differ are read."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from ledger.log.relations.texts import paired
from ledger.verifiers.diff.sides import Release, RunPair
from ledger.verifiers.run_settings import Text, one_or_list

# Settings that imported rows carry one by one.
_ROW_SETTINGS = {
    "generation": ("model", "prompts", "template"),
    "verdict": ("model", "judge_model", "prompts", "template", "output_mode", "reasoning_effort"),
}
# What the digests after the first stand for. They are the further fields of the kind's counts.
_ASPECTS = {
    "generation": ("response_changed", "prompt_changed", "seed_changed"),
    "verdict": ("vote_changed", "key_changed"),
}


@dataclass
class Particulars:
    """Of one run's differing events: the settings that they carry, and a prompt that changed."""

    settings: dict[str, Any] = field(default_factory=dict)
    texts: dict[str, Text] = field(default_factory=dict)


# The first `shared` events of both logs are the same, so most of those need no pairing.
_FILLED = """
SELECT pair, kind, key, position, id, correct_answer FROM events JOIN {holdings} USING (kind, run)
LEFT JOIN (FROM vote_keys JOIN corrections USING (annotation)) ON vote = position
LEFT JOIN (SELECT *, true AS in_both {other_holdings}) USING (pair, kind, run)
WHERE events.status = 'live' AND (position >= {shared} OR in_both IS NULL OR position IN ({gone}))
"""
_DIFFERING = """
SELECT pair, kind, key, a.position AS old, b.position AS new,
       a.correct_answer AS old_key, b.correct_answer AS new_key
FROM ({}) a FULL JOIN ({}) b USING (pair, kind, key) WHERE a.id IS DISTINCT FROM b.id
"""
_DIGESTS = "position BIGINT, content BIGINT, aspects BIGINT[]"

Seen = set[tuple[int, str, str]]  # a pair, the name of a setting, and one of its values


class SlotChanges:
    """For all pairs of runs, each known by its place among them.

    `counts` goes by kind. A slot that was filled and is now unresolved counts as removed.
    `answered_anew` is a query of the later log for each `pair` and question `key` at which some
    attempt's response differs. `reworded` holds the questions whose prompts would differ under any
    template. Both logs begin with the same `shared` events.
    """

    def __init__(
        self,
        before: Release,
        after: Release,
        pairs: list[RunPair],
        reworded: Collection[str],
        shared: int,
    ) -> None:
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.particulars = [(Particulars(), Particulars()) for _ in pairs]
        self._logs, log = (before.log, after.log), after.log
        held = before.holdings(pairs, 0), after.holdings(pairs, 1)

        def filled(side: int) -> str:
            own, other = self._logs[side], self._logs[1 - side]
            gone = f"SELECT position FROM events WHERE status != 'live' AND position < {shared}"
            return _FILLED.format(
                holdings=held[side],
                other_holdings=own.copied(other, f"FROM {held[1 - side]}"),
                shared=shared,
                gone=own.copied(other, gone),
            )

        differing = log.kept(_DIFFERING.format(log.copied(before.log, filled(0)), filled(1)))
        was, now = (self._digests(side, differing) for side in (0, 1))
        changes = log.kept(
            f"""
            SELECT d.*, a.content != b.content AS changed,
                   [a.aspects[n] != b.aspects[n] FOR n IN [1, 2, 3]] AS aspects
            FROM ({differing}) d LEFT JOIN ({was}) a ON a.position = old
            LEFT JOIN ({now}) b ON b.position = new
            """
        )
        kinds = f"SELECT kind, old IS NULL, new IS NULL, changed, aspects, count(*) {changes}"
        for kind, added, removed, changed, aspects, count in log.rows(f"{kinds} GROUP BY ALL"):
            said = dict(zip(_ASPECTS.get(kind, ()), aspects, strict=False))
            said |= {"added": added, "removed": removed, "changed": changed or any(aspects)}
            self.counts[kind].update({name: count for name, holds in said.items() if holds})
        attempts = (
            f"(SELECT *, split_part(key, ':', 1) AS question {changes} WHERE kind = 'generation')"
        )
        self.answered_anew = log.kept(
            f"SELECT DISTINCT pair, question AS key FROM {attempts} "
            "WHERE coalesce(aspects[1], true)"
        )
        log.load(skipped := log.new_name(), "question VARCHAR", zip(reworded, strict=True))
        prompts = f"""
            SELECT pair, key, old, new FROM {attempts} ANTI JOIN {skipped} USING (question)
            WHERE aspects[2] QUALIFY new = min(new) OVER (PARTITION BY pair)
        """
        for pair, key, *positions in list(log.rows(prompts)):
            self._show_prompt(pair, key, positions)

    def _digests(self, side: int, differing: str) -> str:
        """A query of the later log for the digests of one side's events in slots that both fill."""
        own, later, name = self._logs[side], self._logs[1], ("old", "new")[side]
        wanted = f"SELECT {name} AS position, pair, {name}_key {differing} WHERE old + new >= 0"
        seen: Seen = set()

        def rows() -> Iterator[tuple[int, int, list[int]]]:
            for digests, settings in own.map(
                _digests, wanted if side else own.copied(later, wanted)
            ):
                seen.update(settings)
                yield from digests

        later.load(table := later.new_name(), _DIGESTS, rows())
        values = defaultdict(list)
        for pair, setting, value in sorted(seen):
            values[pair, setting].append(value)
        for (pair, setting), known in values.items():
            self.particulars[pair][side].settings[setting] = one_or_list(known)
        return f"FROM {table}"

    def _show_prompt(self, pair: int, key: str, positions: Sequence[int]) -> None:
        """A harness records whole prompts. One that differs for one question shows the change."""
        for log, at, side in zip(self._logs, positions, self.particulars[pair], strict=True):
            side.texts[f"prompt of {key}"] = Text(log.entry(at).id, log.read(at).prompt or "")


def _digests(rows: Any, datas: list[Any]) -> tuple[list[tuple[int, int, list[int]]], Seen]:
    """Workers are forked, so their hashes of strings are those of their parent."""
    digests, seen = [], set()
    for (position, pair, corrected_key), data in paired(rows, datas):
        aspects: tuple[Any, ...] = ()
        if data.kind == "verdict":
            aspects = (data.verdict, data.score), corrected_key
        elif data.kind == "generation":
            text = data.response_text  # a log-likelihood task has its response in `extra`
            response = msgspec.json.encode(data.extra) if text is None else text
            aspects = response, data.prompt, str(data.seed)
        marks = [hash(repr(aspect)) for aspect in aspects]
        digests.append((position, hash(msgspec.json.encode(data)), marks))
        for name in _ROW_SETTINGS.get(data.kind, ()):
            if value := getattr(data, name):
                seen.add((pair, f"{data.kind}s.{name}", value))
    return digests, seen
