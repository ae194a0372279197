"""Making and repairing frozen splits, and writing one as provenance/split.json."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction

from ledger.log.entry import Event
from ledger.log.relations import Relations
from ledger.releases import draws
from ledger.releases.metrics.stems import EXCLUDED, WORDINGS, Leak, Stems
from ledger.schemas.base import unescape
from ledger.schemas.evidence import Split
from ledger.scoring.pairing import source_id
from ledger.scoring.relations.questions import offered_by

Partitions = dict[str, list[str]]

_HELD_OUT_FIRST = ("test", "validation", "train")

_NUMERAL = re.compile("-?[0-9]+")


def assign(
    stems: Stems, shares: Mapping[str, Fraction], by: Sequence[str], seed: int
) -> Partitions:
    """Partition the questions, stratified by fields of their items, keeping families together."""
    family, questions = _families(stems), offered_by(stems.log, stems.run)
    stratum = {q.key: sys.intern(repr([getattr(q, field) for field in by])) for q in questions}
    strata: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
    for head in family.values():
        strata[stratum[head]][head] += 1
    home = draws.partition(strata, shares, seed)
    partitions: Partitions = {name: [] for name in shares}
    for key, head in family.items():
        partitions[home[head]].append(key)
    return partitions


def _families(stems: Stems) -> dict[str, str]:
    """For each question, the least key among those tied to it by a stem, source or cluster."""
    parent: dict[str, str] = {}

    def head(key: str) -> str:
        while parent[key] != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    clusters: defaultdict[str, list[str]] = defaultdict(list)
    translations: defaultdict[str, list[str]] = defaultdict(list)
    for question in offered_by(stems.log, stems.run):
        parent[key := question.key] = question.key
        if question.cluster is not None:
            clusters[question.cluster].append(key)
        if (source := source_id(question)) is not None:
            translations[source].append(key)
    for groups in (clusters, translations, *map(stems.shared, WORDINGS)):
        for keys in groups.values():
            heads = set(map(head, keys))
            parent.update(dict.fromkeys(heads, min(heads)))
    return {key: head(key) for key in parent}


def repaired(partitions: Partitions, leaks: Sequence[Leak], keep: str | None) -> Partitions:
    """Leave each leaked stem in one partition, and exclude its questions from the others.

    That partition is `keep`, or else the first of test, validation, train and the rest by name.
    """
    order = list(dict.fromkeys([keep, *_HELD_OUT_FIRST, *sorted(partitions)]))
    moved: dict[str, None] = {}
    for leak in leaks:
        left = [name for name, keys in leak.partitions.items() if set(keys) - moved.keys()]
        for name in sorted(left, key=order.index)[1:]:
            moved.update(dict.fromkeys(leak.partitions[name]))
    result = {name: [key for key in keys if key not in moved] for name, keys in partitions.items()}
    result.setdefault(EXCLUDED, []).extend(moved)
    return result


def split_document(log: Relations, split: Event[Split]) -> bytes:
    """Each partition's question ids, in the shape that `ledger record` reads."""
    keys = (key for own in split.data.partitions.values() for key in own)
    log.load(numerals := log.new_name(), "key VARCHAR", zip(filter(_NUMERAL.fullmatch, keys)))
    others = f"""
        SELECT key FROM {numerals} ANTI JOIN (
            SELECT o.key FROM offered o JOIN questions q ON q.position = o.question
            WHERE o.run = ? AND question_number::VARCHAR = o.key
        ) USING (key)
    """
    texts = set(log.column(others, Stems.of_split(log, split).run.position))

    def name(key: str) -> int | str:
        return int(key) if _NUMERAL.fullmatch(key) and key not in texts else unescape(key)

    lines = [
        f"  {json.dumps(partition)}: {json.dumps([name(key) for key in keys])}"
        for partition, keys in sorted(split.data.partitions.items())
    ]
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()
