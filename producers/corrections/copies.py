"""Recognising erased text under another id, without keeping it.

A response such as "The answer is (A)." recurs by chance, and erasing it everywhere would cost other
models their answers. So an event is a copy only if its text is distinctive, or if it is the same
row of the same file.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from hashlib import sha256
from typing import Any

import msgspec

from ledger.log import codec
from ledger.log.entry import ERASABLE, RunEvent
from ledger.log.relations import Relations, among
from ledger.log.texts import holding_text, strings
from ledger.schemas.runs import Run, RunStarted
from ledger.schemas.wording import tidy

# Texts of this length do not recur by chance: one that somebody chose to erase, or any of a run.
_LONG_IF_NAMED, _LONG_IN_RUN = 40, 200
READABLE = f"SELECT position FROM events WHERE has_data AND kind IN {among(ERASABLE)}"
_WORD = re.compile(r"[\w@-]{7,}", re.ASCII)
_MAIN_FIELDS = (
    *("response_text", "reasoning_text", "reason", "reply", "open_question", "potential_reason"),
)


def _has_odd_word(text: str) -> bool:
    """Whether it holds something like a key, an address or a telephone number."""
    return any(
        word.isupper() or not (word.replace("-", "").isalpha() or word.lstrip("-").isdigit())
        for word in _WORD.findall(text)
    )


def _parts(kind: str, data: Any) -> Iterator[list[str]]:
    """The texts by which an event is known: each main one, and all of them together.

    A prompt, an option or an extra column alone is shared by every model that was asked.
    """
    if kind == "item":
        if data and data.question:
            yield [data.question, *(data.options or ())]
    elif kind != "instrument":
        main = [text for name in _MAIN_FIELDS if (text := getattr(data, name, None))]
        yield from ([text] for text in main)
        if len(every := sorted(strings(data))) > len(main):
            yield every


def _fingerprint(texts: list[str]) -> str:
    spaced_alike = list(map(tidy, texts))
    return sha256(msgspec.json.encode(spaced_alike)).hexdigest()[:24]


def prints_of(log: Relations, positions: str) -> str:
    """A query for the `position` of some events that have their data, and each `mark` of theirs."""
    rows = (row for some in log.map(_prints, positions) for row in some)
    log.load(name := log.new_name(), "position BIGINT, mark VARCHAR", rows)
    return f"FROM {name}"


def _prints(rows: Any, datas: list[Any]) -> list[tuple[int, str]]:
    return [
        (position, mark)
        for position, data in zip(rows["position"].to_pylist(), datas, strict=True)
        for mark in set(map(_fingerprint, _parts(data.kind, data) if data else ()))
    ]


def fingerprints(
    log: Relations, chosen: Collection[int], *, whole_run: bool
) -> dict[int, list[str]]:
    """For each event that was chosen for erasure, the fingerprints of its distinctive text."""
    if not chosen:
        return {}
    gone = log.listed(chosen)
    homes = f"SELECT coalesce(run, -1) FROM events WHERE position IN ({gone})"
    neighbours = prints_of(log, f"{READABLE} AND coalesce(run, -1) IN ({homes})")
    # At how many questions each text is, and whether it stays in an event that is not an item.
    shared = {
        mark: (questions, stays)
        for mark, questions, stays in log.rows(
            f"""
            SELECT mark, count(DISTINCT split_part(key, ':', 1)),
            bool_or(NOT goes AND kind != 'item')
            FROM (SELECT *, position IN ({gone}) AS goes {neighbours}) JOIN events USING (position)
            GROUP BY mark HAVING bool_or(goes)
            """
        )
    }

    def distinctive(data: Any, texts: list[str], mark: str) -> bool:
        questions, stays = shared[mark]
        if data.kind == "item":  # a bare stem may be shared by questions on different passages
            return len(texts) > 1 or len(texts[0]) >= _LONG_IF_NAMED or questions < 3
        if stays or (whole_run and data.kind == "selection"):
            return False
        if len(texts) > 1:  # the same prompt and a stock response are no copy
            texts = [] if whole_run else [t for t in texts if t != getattr(data, "prompt", None)]
        long = _LONG_IN_RUN if whole_run else _LONG_IF_NAMED
        return any(_has_odd_word(text) or (len(text) >= long and questions == 1) for text in texts)

    return {
        position: [
            mark
            for texts in _parts(data.kind, data)
            if distinctive(data, texts, mark := _fingerprint(texts))
        ]
        for (position,), data in log.scan(gone)
        if data is not None
    }


def with_prints(log: Relations, marks: Collection[str], positions: str) -> list[int]:
    """Those events of a query that have one of these fingerprints."""
    if not marks:
        return []
    log.load(wanted := log.new_name(), "mark VARCHAR", zip(marks, strict=True))
    return log.column(
        f"SELECT DISTINCT position {prints_of(log, positions)} JOIN {wanted} USING (mark)"
    )


def same_rows(log: Relations, erased: Iterable[int]) -> list[int]:
    """The events that other runs of the same model have from the same rows of the same files."""
    origins, gone = _origins(log), log.listed(erased)
    homes = log.column(
        f"SELECT DISTINCT run FROM events WHERE position IN ({gone}) AND run IS NOT NULL"
    )
    alike = [
        (run.position, other.position)
        for run in map(log.run_at, homes)
        for other in (origins if run in origins else ())
        if other is not run and origins[run].is_like(origins[other])
    ]
    if not alike:
        return []
    log.load(twins := log.new_name(), "run BIGINT, other BIGINT", alike)
    rivals = log.kept(
        f"""
        SELECT e.position AS own, rival.position FROM events e JOIN {twins} USING (run)
        JOIN events rival ON rival.run = other AND rival.kind = e.kind AND rival.key = e.key
        WHERE e.position IN ({gone}) AND rival.has_data
        """
    )
    both = log.map_lines(_data_digests, f"SELECT position {rivals} UNION SELECT own {rivals}")
    log.load(
        digests := log.new_name(), "position BIGINT, digest VARCHAR", (d for s in both for d in s)
    )
    return holding_text(
        log,
        f"""
        SELECT DISTINCT r.position FROM ({rivals}) r JOIN {digests} a ON a.position = r.own
        JOIN {digests} b ON b.position = r.position WHERE a.digest = b.digest
        """,
    )


class _Origin(msgspec.Struct):
    """The digests of a run's files, and the model that answered. `starts` survive a renaming."""

    files: set[str]
    model: str | None
    starts: list[RunStarted]
    discarded: bool

    def is_like(self, other: "_Origin") -> bool:
        if (self.discarded or other.discarded) and self.starts[0] == other.starts[0]:
            return True
        same_model = None in (self.model, other.model) or self.model == other.model
        return same_model and not self.files.isdisjoint(other.files)


def _origins(log: Relations) -> dict[RunEvent, _Origin]:
    found = {}
    for run in log.every(Run):
        if starts := [event.data for event in log.facts_of(run, RunStarted)]:
            cited = (source.data for start in starts for source in log.sources(start))
            files = {source.sha256 for source in cited if source.sha256}
            answering = log.on(run) if run.data.type == "grading" else None
            discarded = run.position in log.discarded
            found[run] = _Origin(files, (answering or run).data.model, starts, discarded)
            if run.data.own_questions and (questions := log.on(run)):
                found[questions] = found[run]
    return found


def _data_digests(rows: Any, lines: bytes) -> list[tuple[int, str]]:
    events = zip(rows["position"].to_pylist(), codec.decode_envelopes(lines), strict=True)
    return [(at, event.data_sha256 or sha256(event.data).hexdigest()) for at, event in events]
