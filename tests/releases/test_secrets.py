"""`release` stops at the secrets that the log had to keep, and each remedy that it names works."""

import re
import shlex
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest

import ledger
from ledger.log.secret_filter import SecretFilter
from ledger.schemas.runs import RunFinished, Source, Study
from tests.conftest import write_jsonl
from tests.live_studies import OPEN, guarded, scripted, server, start_study  # noqa: F401
from tests.planted_secrets import HIDING_PLACES, KEYS, MARK, NAMES, answers
from tests.producers.importers.recorded import held
from tests.published import bytes_of


@contextmanager
def unfiltered():
    """Record as a version without the filter did."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SecretFilter, "__call__", lambda self, data: data)
        yield


def refused(cli, *more, name="v1"):
    said = cli("release", name, *more, code=2).stderr
    assert MARK not in said and not Path("dist", name).exists()
    return said


def follow(cli, said):
    for command in dict.fromkeys(re.findall(r": ledger (.*)", said)):
        cli(*shlex.split(command))


def released_clean(cli, name="v1"):
    cli("release", name)
    cli("verify", f"dist/{name}")
    return MARK.encode() not in bytes_of(f"dist/{name}")


@pytest.mark.parametrize("field", ["question", "response", "prompt", "reference_answer"])
def test_a_key_in_a_text_stops_a_release_until_it_is_erased(cli, log, field, any_size):
    rows = answers([1]) + answers([2], **{field: f"Use this:\n{KEYS[0]}"})
    cli("record", write_jsonl("m.jsonl", rows))
    said = refused(cli)
    assert "run 'm', question 2, " in said and "an API key" in said
    assert refused(cli, "--dry-run") == said
    follow(cli, said)
    assert released_clean(cli)


def test_every_shape_is_found(cli, log, any_size):
    rows = [answers([n], response=f"a\t{key} b")[0] for n, key in enumerate(KEYS)]
    cli("record", write_jsonl("m.jsonl", rows))
    assert refused(cli).count("--erase") == len(KEYS)


def test_an_allowed_key_is_published_whole_and_stops_no_later_release(cli, log):
    rows = answers([1], response=KEYS[0]) + answers([2], response=KEYS[3])
    cli("record", write_jsonl("m.jsonl", rows))
    first, second = re.findall(r"generation (\w{12})", refused(cli))
    assert first not in refused(cli, "--allow-secret", first)
    assert "takes an event or a run" in refused(cli, "--allow-secret", "nonesuch")
    cli("release", "v1", "--allow-secret", first, "--allow-secret", second)
    assert KEYS[0].encode() in bytes_of("dist/v1")
    cli("record", write_jsonl("m.jsonl", answers([3])))
    cli("release", "v2")


def test_a_run_is_allowed_with_its_questions_in_python_and_in_the_study_file(cli, log):
    cli("record", write_jsonl("m.jsonl", answers(question=KEYS[0], response=KEYS[1])))
    with ledger.Ledger.open() as study:
        study.release("v1", dry_run=True, allow_secrets=["m"])
    Path("study.toml").write_text('[release]\nallow_secrets = ["m"]\n')
    cli("release", "v1")


def test_a_key_in_a_run_that_stays_private_stops_nothing(cli, log):
    cli("record", write_jsonl("m.jsonl", answers()))
    cli("record", write_jsonl("other.jsonl", answers(response=KEYS[0])))
    cli("release", "v1", "--run", "m")
    assert MARK.encode() not in bytes_of("dist/v1")


def test_each_secret_in_an_older_ledgers_columns_is_found(cli, log, any_size):
    extras = [{name: MARK} for name in NAMES] + [{"note": each} for each in HIDING_PLACES]
    with unfiltered(), ledger.Ledger.open() as study, study.recorder("m") as run:
        for n, extra in enumerate(extras):
            run.add(n, "4", verdict=True, extra=extra)
    assert f"and {len(extras) - 20} more events" in refused(cli, "--allow-secret", "m")


def test_an_older_run_extends_and_is_released_once_it_is_copied(cli, log):
    rows = answers([1, 2, 3], password=MARK)
    questions = [{k: v for k, v in r.items() if k not in ("response", "correct")} for r in rows]
    answered = answers([1, 2, 3], model=f"/home/{MARK}/m", request={"api_key": MARK})
    votes = [{"question_id": n, "judge": f"/home/{MARK}/j", "verdict": "match"} for n in (1, 2, 3)]

    def record(count):
        cli("record", write_jsonl("questions.jsonl", questions[:count]))
        cli("record", write_jsonl("m.jsonl", answered[:count]), "--on", "questions")
        cli("record", write_jsonl("votes.jsonl", votes[:count]), "--on", "m")

    with unfiltered():
        record(2)
    size = log.checkpoint().size
    record(2)
    assert log.checkpoint().size == size
    record(3)
    assert {vote["judge"] for vote in held("votes", "verdict").values()} == {f"/home/{MARK}/j"}
    said = refused(cli)
    assert "credentials in extra.password" in said and "ledger rename m m" in said
    follow(cli, said)
    assert released_clean(cli)
    assert list(held("votes", "verdict")) == ["1:0:~/j", "2:0:~/j", "3:0:~/j"]


def test_what_an_older_version_added_to_a_released_run_is_erased(cli, log):
    cli("record", write_jsonl("m.jsonl", answers()))
    cli("release", "v1")
    with unfiltered(), ledger.Ledger.open() as study, study.recorder("m") as run:
        run.add(3, "4", question="3 + 1?", verdict=True, extra={"password": MARK})
    follow(cli, refused(cli, name="v2"))
    assert released_clean(cli, "v2")


def test_an_older_study_file_stays_private_and_a_source_is_left_out(cli, log, monkeypatch):
    with unfiltered():
        log.write(lambda tx: tx.append(Study("study.toml", "0" * 64, f"# in /home/{MARK}/x")))
        cli("record", write_jsonl(f"password={MARK}.jsonl", answers()), "--run", "m")
    said = refused(cli)
    assert Source.kind in said
    follow(cli, said)
    assert released_clean(cli)


def test_a_live_run_sends_its_settings_resumes_and_publishes_none(cli, server):  # noqa: F811
    def by_path(text):
        return text.replace("openai:", f"openai:/home/{MARK}/")

    extra = f'extra = {{ github_token = "{MARK}", top_n = 2 }}  # from /Users/{MARK}/notes\n'
    panel = '[[grading]]\nname = "panel"\non = "open"\njudges = ["openai:a"]\n'
    card = f'[card]\ndescription = "Made in /home/{MARK}/study"\n'
    server.answer = lambda call: scripted(replace(call, model=Path(call.model).name))
    start_study(by_path(OPEN) + extra + by_path(panel) + card)
    said = cli("run", "--limit", "1").stderr
    assert said.count("extra.github_token") == 1 and server.calls[0].body["github_token"] == MARK
    assert "removed from the card" in cli("run").stderr
    answering = [call for call in server.calls if call.model == f"/home/{MARK}/student"]
    assert [call.body["github_token"] for call in answering] == [MARK] * 8
    calls = len(server.calls)
    assert calls == 16
    cli("run")
    assert len(server.calls) == calls
    assert MARK.encode() not in bytes_of("dist/v1") and b"top_n" in bytes_of("dist/v1")


def reworded(**more):
    return [{"question_id": n, "prompt": "Add them.", "response": "No.", **more} for n in (1, 2)]


def test_notes_name_no_run_that_stays_private(cli, log):
    cli("record", write_jsonl("other.jsonl", answers()), "--run", MARK)
    said = cli("record", write_jsonl("m.jsonl", reworded()), "--on", MARK).stderr
    assert f"does not quote its question in '{MARK}'" in said
    cli("release", "v1", "--run", "m")
    published = bytes_of("dist/v1")
    assert MARK.encode() not in published and b"does not quote its question" in published


def test_notes_do_not_keep_the_name_of_a_renamed_run(cli, log):
    cli("record", write_jsonl("first.jsonl", answers()), "--run", MARK)
    cli("record", write_jsonl("more.jsonl", reworded(attempt=1)), "--run", MARK, "--on", MARK)
    cli("rename", MARK, "m")
    assert released_clean(cli)


def test_notes_name_no_sheet_that_was_not_recorded(cli, log):
    book, rows = openpyxl.Workbook(), answers()
    for row in (rows[0].keys(), *(row.values() for row in rows)):
        book.active.append(list(row))
    book.create_sheet(MARK).append(["other results"])
    book.save("m.xlsx")
    assert MARK in cli("record", "m.xlsx").stderr
    assert released_clean(cli)


@pytest.mark.parametrize("change", [("retract", MARK, "--reason", "no"), ("rename", MARK, "new")])
def test_an_older_note_that_names_a_private_run_stops_a_release(cli, log, change):
    cli("record", write_jsonl("m.jsonl", answers()))
    note = RunFinished({}, [f"the run {MARK!r} holds only some of these questions"])
    log.write(lambda tx: tx.append(note, run=tx.runs["m"]))
    cli("record", write_jsonl("other.jsonl", answers([3])), "--run", MARK)
    said = refused(cli, "--run", "m")
    assert "the name of a private run in its notes" in said
    cli(*change)
    assert refused(cli, "--run", "m") == said
    follow(cli, said)
    assert released_clean(cli)
