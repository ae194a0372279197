"""How retractions are published, and the text that was retracted before its first release."""

from collections import defaultdict

from ledger.errors import InputError
from ledger.log.entry import ERASABLE, Entry
from ledger.log.publication import Published
from ledger.log.relations import Relations, among
from ledger.log.relations.relations import entry_columns
from ledger.log.texts import holding_text
from ledger.releases.build.disclosure.outgoing import Outgoing
from ledger.schemas.base import Data
from ledger.schemas.evidence import Retraction
from ledger.scoring.relations.labels import labels_of

# An event that is made for the release, with its inputs.
Made = tuple[Data, tuple[Entry, ...]]

_REASON = "its question was retracted before its first release"
_TARGETS_PER_EVENT = 10_000


def retractions(
    log: Relations, published: Published, outgoing: Outgoing
) -> tuple[list[Entry], list[Made]]:
    """The retractions that go as they are, and copies of others with their public inputs alone.

    Fingerprints of erased text never go, since they could confirm a guess at it.
    """
    if not (every := log.every(Retraction)):
        return [], []
    named: defaultdict[int, list[tuple[Entry, bool]]] = defaultdict(list)
    for *target, retraction, goes in log.rows(
        f"""
        SELECT {entry_columns("e")}, event, input NOT IN ({outgoing.private}) FROM inputs
        JOIN events e ON e.position = input WHERE event IN (SELECT position FROM retractions)
        ORDER BY event, place
        """
    ):
        named[retraction].append((log.entry_of(target), goes))
    public = (each for each in every if published.holds(each))
    told = {(t.position, each.data.erase) for each in public for t, _ in named[each.position]}
    whole: list[Entry] = []
    parts: list[Made] = []
    for each in every:
        data, inputs = each.data, named[each.position]
        targets = tuple(t for t, goes in inputs if goes and (t.position, data.erase) not in told)
        told.update((target.position, data.erase) for target in targets)
        if len(targets) == len(inputs) and not data.fingerprints:
            whole.append(each)
        elif targets:
            kept = data.labels or {}
            labels = {target.id: kept[target.id] for target in targets if target.id in kept}
            parts.append((Retraction(data.reason, data.erase, labels or None), targets))
    return whole, parts


def withhold(
    log: Relations, published: Published, outgoing: Outgoing, new: str
) -> tuple[list[int], list[Made]]:
    """The `new` events that go as headers, and the further retractions that this takes.

    A question that was retracted from its run takes its item along, and keeps its category.
    """
    if not log.every(Retraction):
        return [], []
    retracted = f"SELECT position FROM events WHERE status = 'retracted' AND position IN ({new})"
    along = _going_along(log, outgoing, new)
    sources = log.kept(f"{retracted} UNION {along} UNION {log.listed(published.withheld)}")
    if not log.has(sources):
        return [], []
    reached = log.kept(f"{sources} UNION ALL ({log.derived(sources)})")
    headers = holding_text(
        log,
        f"""
        SELECT position FROM events LEFT JOIN verdicts USING (position)
        WHERE position IN ({reached}) AND position IN ({new}) AND kind IN {among(ERASABLE)}
          AND has_data AND (status != 'live' OR position IN ({along}))
          AND (coalesce(rule, '') = '' OR subject IN ({reached})) -- a rule quotes only the response
        """,
    )
    labels = labels_of(log, f"{along} UNION {log.listed(headers)}")
    kept = {event_id for each in log.every(Retraction) for event_id in each.data.labels or ()}
    unlabelled = (e for e in log.entries(log.listed(labels.keys() & headers)) if e.id not in kept)
    more = log.listed(entry.position for entry in unlabelled)
    targets = list(log.entries(f"({along} EXCEPT {retracted}) UNION {more}"))
    made: list[Made] = []
    for start in range(0, len(targets), _TARGETS_PER_EVENT):
        part = tuple(targets[start : start + _TARGETS_PER_EVENT])
        own = {entry.id: labels[entry.position] for entry in part if entry.position in labels}
        made.append((Retraction(_REASON, labels=own or None), part))
    return headers, made


def _going_along(log: Relations, outgoing: Outgoing, new: str) -> str:
    """The items of retracted questions, and the earlier forms that such a question amended."""
    selections = log.kept(
        f"""
        SELECT s.position, s.key, s.status, s.subject AS item, item.id AS item_id,
               'retracted' IN (last.status, last_item.status) AS gone,
               last.status = 'live' AS stands,
               s.position IN ({new}) AS is_new,
               item.status = 'live' AND item.position IN ({new}) AS item_may_go
        FROM events s JOIN events last ON last.position = s.current
        JOIN events item ON item.position = s.subject
        JOIN events last_item ON last_item.position = last.subject WHERE s.kind = 'selection'
        """
    )
    public = f"SELECT position FROM ({outgoing.public})"
    items = log.kept(
        f"""
        SELECT item AS position {selections} WHERE gone AND is_new AND item_may_go
        EXCEPT SELECT item {selections} WHERE NOT gone AND (is_new OR position IN ({public}))
        """
    )
    if other := log.first(
        f"SELECT key, item_id {selections} WHERE NOT gone AND stands AND item IN ({items}) "
        "ORDER BY position"
    ):
        raise InputError(
            f"question {other[0]!r} was retracted from a run of this release, but a run that "
            "is left out still has it, so its text can be neither published nor withdrawn. "
            f"Retract it from both: ledger retract {other[1].hex()[:12]} --reason TEXT"
        )
    amended = f"SELECT position {selections} WHERE gone AND is_new AND status = 'superseded'"
    return log.kept(f"{items} UNION {amended}")
