"""Turns the ids that events name into positions, and holds links and slots to the rules."""

from ledger.log.entry import NAMED
from ledger.log.relations.relations import Relations
from ledger.log.well_formed import SUBJECTS, Subject, broken_input, broken_subject, misfiled
from ledger.schemas.evidence import Retraction
from ledger.schemas.publication import Discard, Excerpt
from ledger.schemas.runs import Run

UNKNOWN_RUN = -1

_SUBJECT_KINDS = sorted({kind for kinds in SUBJECTS.values() for kind in kinds})

# Events that share a slot, or say that they do. Most logs have few, and the hash finds them fast.
_HISTORY = """
WITH crowded AS (
    SELECT hash(run, slot, key) AS mark FROM unlinked WHERE run IS NOT NULL
    GROUP BY mark HAVING count(*) > 1 OR count(supersedes) > 0
)
SELECT position, id, supersedes,
       lag(position) OVER slot_events AS replaces,
       lag(id) OVER slot_events AS replaced_id,
       first_value(position) OVER slot_events AS first,
       lead(position) OVER slot_events IS NULL AS is_last
FROM unlinked SEMI JOIN crowded ON hash(run, slot, key) = mark
WHERE run IS NOT NULL
WINDOW slot_events AS (PARTITION BY run, slot, key ORDER BY position)
"""
_EVENTS = """
SELECT e.position, e.id, e.kind, e.slot, e.key, e.subject_key, e.part, e.run,
       CASE WHEN e.subject IS NOT NULL THEN coalesce(s.position, -1) END AS subject,
       e.has_data, h.replaces,
       coalesce(h.first, e.position) AS first,
       coalesce(h.is_last, true) AS is_last,
       e.position AS current,
       'live'::status AS status
FROM unlinked e
LEFT JOIN (SELECT id, position FROM unlinked WHERE list_contains(?::kind[], kind)) s
    ON s.id = e.subject
LEFT JOIN history h ON h.position = e.position
"""
# However many events a log has, they are linked in a few ways only.
_WAYS_OF_LINKING = """
SELECT min(e.position) AS example, e.slot, e.run, s.kind, s.run,
       s.kind = 'conversion' AND s.part IS NOT NULL,
       e.subject BETWEEN 0 AND e.position - 1,
       CASE WHEN e.subject_key != s.key THEN s.key END
FROM events e
LEFT JOIN (SELECT * FROM events WHERE list_contains(?::kind[], kind)) s ON s.position = e.subject
WHERE e.subject IS NOT NULL
GROUP BY ALL ORDER BY example
"""


def link(log: Relations) -> None:
    """Make `events` and `inputs` of `unlinked` and `named`. Every event is live so far."""
    _check_outside_slots(log)
    log.create("history", _HISTORY)
    _check_slots(log)
    log.create("events", _EVENTS, _SUBJECT_KINDS)
    log.create(
        "inputs",
        "SELECT n.event, n.place, e.position AS input FROM named n LEFT JOIN events e USING (id)",
    )
    if found := log.first(
        "SELECT event, n.id FROM inputs JOIN named n USING (event, place) "
        "WHERE input IS NULL OR input >= event ORDER BY event"
    ):
        raise log.broken(found[0], _no_such_event(found[1]))
    _check_subjects(log)
    _check_inputs(log)
    _check_names(log)
    _check_excerpts(log)
    log.execute("DROP TABLE history")


def drop_unlinked(log: Relations) -> None:
    log.execute("DROP TABLE unlinked; DROP TABLE named")


def _no_such_event(raw_id: bytes) -> str:
    return f"it names {raw_id.hex() or 'what is no id'!r}, no earlier event"


def _check_outside_slots(log: Relations) -> None:
    """An event that a run repeats is caught in its slot."""
    if found := log.first(
        f"""
        SELECT position, 'its `run` is no earlier run' FROM unlinked
        WHERE run = {UNKNOWN_RUN} OR run >= position
        UNION ALL
        SELECT position, 'only an event in a run''s slot can supersede another' FROM unlinked
        WHERE run IS NULL AND supersedes IS NOT NULL
        UNION ALL
        SELECT max(position), 'it repeats event ' || min(position) FROM unlinked
        WHERE run IS NULL GROUP BY id HAVING count(*) > 1
        ORDER BY 1
        """
    ):
        raise log.broken(*found)


def _check_slots(log: Relations) -> None:
    if found := log.first(
        "SELECT position, replaces, id = replaced_id FROM history "
        "WHERE supersedes IS DISTINCT FROM replaced_id ORDER BY position"
    ):
        position, last, repeats = found
        if last is None:
            raise log.broken(position, "it supersedes an event, but its slot was empty")
        if repeats:
            raise log.broken(position, f"it repeats event {last}")
        raise log.broken(position, f"its slot holds event {last}, not superseded")


def _check_subjects(log: Relations) -> None:
    for position, slot, run, kind, home, is_stage, is_earlier, other_key in list(
        log.rows(_WAYS_OF_LINKING, _SUBJECT_KINDS)
    ):
        if not is_earlier:
            named = log.value("SELECT subject FROM unlinked WHERE position = ?", position)
            kind = log.value(
                "SELECT kind FROM events WHERE id = ? AND position < ?", named, position
            )
            if kind is None:
                raise log.broken(position, _no_such_event(named))
        subject = Subject(kind, None if home is None else log.run_at(home).id, is_stage)
        if reason := broken_subject(slot, None if run is None else log.run_at(run), subject):
            raise log.broken(position, reason)
        if other_key is not None:
            raise log.broken(position, misfiled(slot, other_key))


def _check_inputs(log: Relations) -> None:
    """Each input of a run, and one input of each kind for the others, which may have millions."""
    data = {e.position: e.data for kind in (Run, Retraction, Discard) for e in log.every(kind)}
    for position, kind, input_id, _ in log.rows(
        """
        SELECT event, i.kind, arg_min(i.id, place), CASE WHEN e.kind = 'run' THEN place END
        FROM inputs JOIN events e ON e.position = event JOIN events i ON i.position = input
        WHERE e.kind IN ('run', 'retraction', 'discard') GROUP BY ALL ORDER BY event
        """
    ):
        if reason := broken_input(data[position], kind, input_id.hex()):
            raise log.broken(position, reason)


def _check_names(log: Relations) -> None:
    holders: dict[tuple[str, str], int] = {}
    for position, kind, name, discarded in log.rows(
        """
        SELECT position, kind, key, NULL FROM events WHERE list_contains(?::kind[], kind)
        UNION ALL
        SELECT event, i.kind, i.key, input FROM inputs
        JOIN events e ON e.position = event JOIN events i ON i.position = input
        WHERE e.kind = 'discard'
        ORDER BY 1
        """,
        sorted(NAMED),
    ):
        if discarded is None and holders.setdefault((kind, name), position) != position:
            raise log.broken(position, f"an earlier {kind} has that name")
        if discarded is not None and holders.pop((kind, name), None) != discarded:
            raise log.broken(position, f"{name!r} was discarded before")


def _check_excerpts(log: Relations) -> None:
    for excerpt in log.every(Excerpt):
        if excerpt.data.first and log.first(
            "SELECT unnest(?) EXCEPT "
            "SELECT key FROM events WHERE kind = 'selection' AND run = ? AND position < ?",
            excerpt.data.first,
            excerpt.subject,
            excerpt.position,
        ):
            raise log.broken(excerpt.position, "it lists a question that the log does not hold")
