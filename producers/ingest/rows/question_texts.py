"""Whether the texts of a row are those of a recorded question. No I/O."""

import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

from ledger.producers.files.cells import normal_name
from ledger.producers.ingest.held import Held
from ledger.producers.ingest.rows import answer_keys
from ledger.producers.ingest.rows.same_answer import same_answer
from ledger.producers.ingest.rows.values import Values

# Unknown columns that hold what a model was asked, in a form of their own.
_PROMPT_COLUMN = re.compile(
    r"turns|messages|conversations?|inputs|text|sentence|(user|full|raw|formatted|original)_"
    r"(prompt|input|message|query|question)|(input|query)_text|question_content"
)


def folded(text: str) -> str:
    """Without letter case, spacing or a final period."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def given(text: str | None) -> str | None:
    return text if text and not text.isspace() else None


def wordings(held: Held) -> list[str]:
    """The question as converted, and as recorded."""
    texts = (held.conversion and held.conversion.open_question, held.item and held.item.question)
    return [text for text in texts if text and given(text)]


def _is_one_of(text: str, known: Sequence[str]) -> bool:
    return text in known or folded(text) in map(folded, known)


def _quotes(prompt: str, text: str) -> bool:
    """Whether a prompt holds a text as whole words, also inside the JSON of chat messages."""
    if prompt == text:
        return True
    prompt = folded(prompt.replace("\\n", " "))
    for form in (text, json.dumps(text, ensure_ascii=False)[1:-1], json.dumps(text)[1:-1]):
        wanted = folded(form.replace("\\n", " "))
        at = prompt.find(wanted)
        while at >= 0:
            if not (_splits_word(prompt, at) or _splits_word(prompt, at + len(wanted))):
                return True
            at = prompt.find(wanted, at + 1)
    return False


def _splits_word(text: str, at: int) -> bool:
    return at > 0 and bool(re.fullmatch("[a-z0-9]{2}", text[at - 1 : at + 1]))


def same_options(held: Held, options: Sequence[str] | None) -> bool:
    """Their order counts, since a letter means another option in another order."""
    known = held.item and held.item.options
    if not (options and known) or options == known:
        return True
    return len(options) == len(known) and all(map(same_answer, options, known))


def text_in(values: Values) -> str | None:
    return given(values.question) or given(values.prompt)


def options_in(values: Values) -> list[str]:
    """Options that cannot be read are left for their own row to report."""
    with suppress(ValueError):
        return list(answer_keys.options_of(values.options).texts)
    return []


def agrees(held: Held, values: Values) -> bool:
    """Whether nothing in a row speaks against its being about this question."""
    known = wordings(held)
    if values.options is not None and not same_options(held, options_in(values)):
        return False
    if known and (question := given(values.question)):
        return _is_one_of(question, known)
    prompt = given(values.prompt)
    return not (known and prompt) or prompt in known or any(_quotes(prompt or "", k) for k in known)


def column_against(held: Held, values: Values) -> str | None:
    """The column which shows that a row with this question's id is about another question."""
    category, known = held.item and held.item.category, wordings(held)
    if category and values.category and normal_name(category) != normal_name(values.category):
        return values.columns["category"]
    prompts = {
        column: cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)
        for column, cell in (values.extra or {}).items()
        if known and cell and _PROMPT_COLUMN.fullmatch(normal_name(column))
    }
    quoted = any(_quotes(prompt, text) for prompt in prompts.values() for text in known)
    return None if quoted else next(iter(prompts), None)


def is_as_asked(held: Held, values: Values) -> bool:
    """Whether a row shows this form of a question: rewritten, or with its options."""
    asked, prompt = wordings(held)[0], given(values.prompt)
    if not _quotes(prompt or values.question or "", asked):
        return False
    options = held.item.options or () if held.item else ()
    offered = bool(values.options) or all(_quotes(prompt or "", o) for o in options)
    if held.conversion:
        return not (options and offered)
    return offered or prompt is None
