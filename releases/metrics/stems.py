"""Questions that share a stem, before or after rewriting, and the leaks that they make."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from ledger.log.entry import Entry, RunEvent
from ledger.log.relations import Relations
from ledger.schemas.wording import stem_of
from ledger.scoring.question_sets import holder

EXCLUDED = "excluded_stem_leak"

Wording = Literal["original", "rewritten"]
WORDINGS: tuple[Wording, ...] = ("original", "rewritten")


class Leak(Struct):
    """A stem that stands in several partitions, with its questions' keys in each."""

    wording: Wording
    stem: str
    partitions: dict[str, list[str]]


class Stems:
    """The questions of a run, and the stems that they have in it and in its conversions."""

    def __init__(self, log: Relations, run: RunEvent) -> None:
        self.log, self.run = log, holder(log, run)
        self.conversions = [
            each for each in (self.run, *log.readers(self.run)) if each.data.type == "conversion"
        ]

    @classmethod
    def of_split(cls, log: Relations, split: Entry) -> "Stems":
        assert split.run is not None
        return cls(log, split.run)

    def _texts(self, wording: Wording) -> str:
        """A query for `key`, `text`, its `digests`, and a `place` by which they are in order."""
        own = f"FROM offered o WHERE run = {self.run.position}"
        if wording == "original":
            return f"""
                SELECT o.key, i.question AS text, digests, place FROM ({own}) o
                JOIN questions q ON q.position = o.question JOIN items i ON i.position = q.item
            """
        return f"""
            SELECT key, open_question AS text, digests, (run << 36) + first AS place
            FROM events JOIN conversions USING (position)
            WHERE run IN ({self.log.listed(each.position for each in self.conversions)})
              AND status = 'live' AND convertible AND key IN (SELECT key {own})
        """

    def shared(self, wording: Wording) -> dict[str, list[str]]:
        """Each stem that several questions have, with their keys."""
        log, texts = self.log, self._texts(wording)
        repeated = log.kept(
            f"SELECT digests.stem AS stem FROM ({texts}) GROUP BY stem HAVING count(*) > 1"
        )
        keys: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for key, text in log.rows(
            f"SELECT key, text FROM ({texts}) WHERE digests.stem IN ({repeated}) ORDER BY place"
        ):
            keys[stem_of(text)][key] = None
        return {stem: list(group) for stem, group in keys.items() if len(group) > 1}

    def leaks(self, partitions: Mapping[str, Sequence[str]]) -> list[Leak]:
        """The stems that cross partitions. One whose name starts with `excluded` does not count."""
        shared = {wording: self.shared(wording) for wording in WORDINGS}
        wanted = {key for stems in shared.values() for keys in stems.values() for key in keys}
        active = (each for each in partitions.items() if not is_excluded(each[0]))
        home = {key: name for name, keys in active for key in keys if key in wanted}
        found = []
        for wording in WORDINGS:
            for stem, keys in shared[wording].items():
                places: dict[str, list[str]] = {}
                for key in keys:
                    if key in home:
                        places.setdefault(home[key], []).append(key)
                if len(places) > 1:
                    found.append(Leak(wording, stem, dict(sorted(places.items()))))
        return found


def is_excluded(partition: str) -> bool:
    return partition.startswith("excluded")
