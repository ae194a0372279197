"""Texts that differ in two letters, eight apart, which DuckDB's `hash` can confuse."""

from itertools import product

from tests.conftest import said, write_jsonl

TEXTS = [f"x is = {a}, y is {b}" for a, b in product(range(10), repeat=2)]


def rows(texts):
    return [
        {"question_id": n, "question": "Which?", "options": [text, "none"], "answer": "A"}
        | {"response_text": "The answer is (A)."}
        for n, text in enumerate(texts)
    ]


def release(cli, name, texts, *flags):
    cli("record", write_jsonl("a.jsonl", rows(texts)), "--run", "model", *flags)
    cli("grade", "model", "--rule", "choice")
    cli("release", name)


def test_they_are_no_repeats_and_each_change_is_seen(cli):
    cli("init")
    release(cli, "v1", TEXTS)
    cautions = [c for figure in said("verify", "dist/v1")["figures"] for c in figure["cautions"]]
    assert not any("repeat" in caution["message"] for caution in cautions)

    swapped = {29: 56, 56: 29, 33: 88, 88: 33}
    release(cli, "v2", [TEXTS[swapped.get(n, n)] for n in range(100)], "--supersede")
    diff = said("diff", "dist/v1", "dist/v2")
    assert {each["key"] for each in diff["changed_items"]} == set(map(str, swapped))
    assert (
        "the wording or key differs in 4 of the shared questions" in diff["figures"][0]["warnings"]
    )
