"""The short cuts and bounds of a large import change nothing that it records or says."""

import contextlib
from random import Random

import pytest

from ledger.log import batch_lines, segments, transaction
from ledger.log.log import Log
from ledger.log.transaction import Transaction
from ledger.producers.ingest import spilling
from ledger.producers.ingest.writing import catalogue
from tests.conftest import run_cli, write_jsonl
from tests.planted_secrets import MARK
from tests.snapshots import snapshot

QUESTIONS = [{"question_id": n, "question": f"{n} + 1?", "answer": f"{n + 1}"} for n in range(60)]
ODDITIES = [
    {},
    {"response": 'Café\u2028\x00 "x" \U0001f600'},
    {"response": None},
    {"response": "another", "question_id": 0, "attempt": 0},
    {"question_id": "unknown"},
    {"api_key": MARK},
    {"judge": f"/home/{MARK}/j"},
    {"logprob": 1e21, "nested": {"b": [1.0, 2**40], "a": 1e-7}},
    {"attempt": -1},
]


def files(seed):
    """Shuffled answers and votes, with a repeated row and one oddity in each."""
    random = Random(seed)
    slots = [{"question_id": n, "attempt": k} for n in range(60) for k in range(2)]
    answers = [{**slot, "response": f"{random.randrange(60)}"} for slot in slots]
    votes = [{**s, "judge": j, "verdict": random.random() < 0.5} for s in slots for j in "ab"]
    oddity = ODDITIES[seed % len(ODDITIES)]
    for rows in (answers, votes):
        random.shuffle(rows)
        rows.append(dict(rows[0]))
    random.choice(votes if "judge" in oddity else answers[1:-1]).update(oddity)
    asked = {question["question_id"]: question for question in QUESTIONS}
    whole = [asked.get(row["question_id"], {}) | row for row in answers]
    return {"questions": QUESTIONS, "answers": answers, "votes": votes, "whole": whole}


def recorded(folder, seed):
    """What each command said, and the ids of the evidence."""
    folder.mkdir()
    with contextlib.chdir(folder):
        run_cli("init")
        said = []
        for name, rows in files(seed).items():
            on = {"answers": ["--on", "questions"], "votes": ["--on", "answers"]}.get(name, [])
            result = run_cli("record", write_jsonl(f"{name}.jsonl", rows), *on, code=None)
            said.append((result.exit_code, result.stderr))
        run_cli("verify")
        with Log.open() as log:
            kinds = ("item", "selection", "generation", "verdict", "failure")
            return said, [entry.id for entry in snapshot(log).entries if entry.kind in kinds]


@pytest.mark.parametrize("seed", range(len(ODDITIES)))
def test_rows_are_recorded_alike_together_singly_and_in_little_memory(tmp_path, monkeypatch, seed):
    together, taken = Transaction.append_new, []
    monkeypatch.setattr(
        Transaction, "append_new", lambda *a: taken.append(together(*a)) or taken[-1]
    )
    expected = recorded(tmp_path / "together", seed)
    assert seed or (True in taken and {code for code, _ in expected[0]} == {0})

    monkeypatch.setattr(segments, "TARGET_BYTES", 2000)
    monkeypatch.setattr(batch_lines, "BATCHES_HELD", 1)
    monkeypatch.setattr(transaction, "EVENTS_HELD", 20)
    monkeypatch.setattr(spilling, "ENTRIES_HELD", 7)
    monkeypatch.setattr(catalogue, "QUESTIONS_HELD", 5)
    assert recorded(tmp_path / "bounded", seed) == expected

    monkeypatch.setattr(Transaction, "append_new", lambda *_: False)
    assert recorded(tmp_path / "singly", seed) == expected
