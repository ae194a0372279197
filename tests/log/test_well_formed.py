"""Checking many events at once refuses exactly what checking each one would."""

from collections import Counter
from random import Random

from ledger.log.entry import MAX_KEY_LENGTH, Entry, Event
from ledger.log.well_formed import are_sound, broken
from ledger.schemas.evidence import Conversion, Generation, Verdict
from ledger.schemas.runs import Run

READ, OTHER = (Event(0, name, "run", name, data=Run(name, "items")) for name in "ab")
RUN = Event(1, "c", "run", "c", data=Run("c", "generation", on=READ.id))


def sound_or_not(random, usual, *odd):
    return random.choice(odd) if random.random() < 0.04 else usual


def event_on_a_subject(random, kind):
    key = f"{random.randrange(9)}" + ":0" * (kind is Verdict)
    subject = Entry(
        2,
        "d",
        sound_or_not(random, "generation" if kind is Verdict else "selection", "conversion", "run"),
        sound_or_not(random, key, f"{key}:stage", "", "k" * (MAX_KEY_LENGTH - random.randrange(4))),
        sound_or_not(random, READ, OTHER, RUN, None),
    )
    data = {
        Verdict: Verdict(sound_or_not(random, "j", "a:b", "")),
        Generation: Generation(sound_or_not(random, random.randrange(2), -1, 10**17)),
        Conversion: Conversion(True, stage=sound_or_not(random, None, "draft", "")),
    }[kind]
    return data, data.slot_key(subject.key), subject


def test_many_events_are_sound_only_if_each_is():
    random, seen = Random(0), Counter()
    for _ in range(3000):
        kind = random.choice([Verdict, Generation, Conversion])
        events = [event_on_a_subject(random, kind) for _ in range(8)]
        expected = not any(broken(data, data.kind, key, RUN, [on]) for data, key, on in events)
        data, keys, subjects = zip(*events, strict=True)
        assert are_sound(data, keys, RUN, subjects) == expected
        seen[expected] += 1
    assert min(seen[True], seen[False]) > 500
