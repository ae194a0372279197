"""Options, and which of them a key names. One reading holds for a whole file. No I/O."""

from collections.abc import Iterable, Sequence
from string import ascii_uppercase
from typing import Any, Literal, NamedTuple, get_args

from ledger.errors import InputError
from ledger.producers.files import cells
from ledger.producers.ingest.rows import labels
from ledger.producers.ingest.rows.same_answer import same_answer
from ledger.schemas.evidence import OR

Keys = Literal["letter", "text", "from-0", "from-1"]
READINGS: tuple[Keys, ...] = get_args(Keys)
FIRST_POSITION: dict[Keys, int] = {"from-0": 0, "from-1": 1}

MARKED_BY_SPACE = "white space alone marks the right option, which can give the answer away"

_LETTERS = frozenset(ascii_uppercase)
_NO_POSITION: dict[Keys, str | None] = dict.fromkeys(FIRST_POSITION)
_MEANING: dict[Keys, str] = {
    "letter": "a letter",
    "text": "an option's text",
    "from-0": "a position from 0",
    "from-1": "a position from 1",
}


class Options(NamedTuple):
    """`names` are what the file calls them, if it has names of its own."""

    texts: Sequence[str] = ()
    names: Sequence[str] = ()


class Key(NamedTuple):
    place: str
    text: str
    options: Options


def options_of(cell: Any) -> Options:
    if type(cell) is list and set(map(type, cell)) == {str}:
        return Options(cell)
    if cells.is_missing(cell):
        return Options()
    names = []
    if isinstance(cell, dict):
        # ARC and CommonsenseQA have {"text": [...], "label": [...]}; others, {"A": ..., "B": ...}.
        labelled = isinstance(cell.get("text"), list)
        names = cells.as_list(cell.get("label", [])) if labelled else list(cell)
        cell = cell["text"] if labelled else list(cell.values())
    options = list(cells.as_list(cell))
    while options and options[-1] is None:
        options.pop()
    texts = ["" if option is None else cells.as_text(option) for option in options]
    return Options(texts, [cells.as_label(name) for name in names[: min(len(texts), 26)]])


def accepted(cell: Any) -> str | None:
    """A key as one text."""
    if isinstance(cell, list):
        return OR.join(map(cells.as_text, cell)) or None
    return None if cell is None or cell == "" else cells.as_text(cell)


def chosen_reading(option: str | None) -> Keys | None:
    if option is not None and option not in READINGS:
        raise InputError(f"--keys {option}: the readings are {', '.join(READINGS)}.")
    return option


def letter_of(key: str, options: Options, reading: Keys) -> str | None:
    """The option that a key names. A letter stands for itself unless the reading takes it."""
    if key.strip() in options.names:
        reading = "letter"
    return as_read(key, options, reading) or as_read(key, options, "letter")


def letters_meant(key: str, options: Options) -> set[str]:
    """The options that a key names under any reading."""
    return set(filter(None, _readings(key, options).values()))


def _readings(key: str, options: Options) -> dict[Keys, str | None]:
    if key in _LETTERS and not options.names:  # as most are; it is no position
        letter = key if ord(key) - ord("A") < len(options.texts) else None
        return {"letter": letter, "text": _by_text(key, options.texts), **_NO_POSITION}
    return {one: as_read(key, options, one) for one in READINGS}


def as_read(key: str, options: Options, reading: Keys) -> str | None:
    letters = ascii_uppercase[: len(options.texts)]
    if reading == "text":
        return _by_text(key, options.texts)
    if reading == "letter":
        if key.strip() in options.names:
            return letters[options.names.index(key.strip())]
        letter = labels.as_letter(key)
        return letter if letter and letter in letters else None
    index = labels.as_index(key)
    at = -1 if index is None else index - FIRST_POSITION[reading]
    return letters[at] if 0 <= at < len(letters) else None


def _by_text(key: str, texts: Sequence[str]) -> str | None:
    lettered = list(zip(ascii_uppercase, texts, strict=False))
    if key in _LETTERS:  # which no longer text can equal
        lettered = [pair for pair in lettered if len(pair[1].strip()) <= len("a.")]
    if not lettered:
        return None
    label = cells.as_label(key)
    same = [letter for letter, text in lettered if text == key]
    if same := same or [letter for letter, text in lettered if cells.as_label(text) == label]:
        return same[0]
    alike = [letter for letter, text in lettered if same_answer(key, text)]
    return alike[0] if len(alike) == 1 else None


def reading_of(keys: Iterable[Key], usual: Keys | None = None) -> Keys:
    """The reading that fits all the keys of a file. `usual` is that of the file's known format.

    A reading that takes every key goes before one that leaves some to be letters.
    """
    readings, pure = list(READINGS), set(READINGS)
    doubtful, telling = [], None
    for key in keys:
        if key.text.strip() in key.options.names:
            continue  # the row itself says which option has this name
        found = _readings(key.text, key.options)
        if not any(found.values()):
            continue  # no reading helps, and its own row says so
        pure = {one for one in pure if found[one]}
        fitting = {one: letter for one in readings if (letter := found[one] or found["letter"])}
        if not fitting:
            raise _mixed(key, telling, readings)
        if len(fitting) < len(readings):
            telling, readings = key, list(fitting)
        if len({*fitting.values(), found["letter"]} - {None}) > 1:
            doubtful.append(key)
    readings = [one for one in readings if one in pure] or readings
    if usual in readings:
        return usual
    if "letter" in readings and not pure - {"letter"}:
        return "letter"
    # Where letters and texts are mixed, a key that is both could be either.
    rivals: list[Keys] = readings if pure else [*readings, "letter"]
    for key in doubtful:
        meant = {one: at for one in rivals if (at := letter_of(key.text, key.options, one))}
        if len(set(meant.values())) > 1:
            raise ambiguous(key, meant)
    return readings[0]


def ambiguous(key: Key, meant: dict[Keys, str], what: str = "key") -> InputError:
    readings = ", or ".join(f"{meant[one]} as {_MEANING[one]}" for one in meant)
    return InputError(
        f"{key.place}: the {what} {key.text[:60]!r} is option {readings}, and the file does not "
        f"show which. Choose with {' or '.join(f'--keys {one}' for one in meant)}."
    )


def _mixed(key: Key, earlier: Key | None, readings: list[Keys]) -> InputError:
    example = f" ({earlier.place} has {earlier.text[:60]!r})" if earlier else ""
    meanings = " or ".join(_MEANING[one] for one in readings)
    return InputError(
        f"{key.place}: the key {key.text[:60]!r} is not {meanings}, as the keys before it "
        f"are{example}. Write them all in one way, which --keys can name."
    )


def not_a_key(options: Options, reading: Keys | None) -> ValueError:
    what = f"{_MEANING[reading]} for" if reading else "the letter, position or text of"
    return ValueError(f"is not {what} one of the {len(options.texts)} options")


def is_marked_by_space(options: Sequence[str], answer: str) -> bool:
    """Whether the white space around the right option sets it apart from all the others."""
    if list(map(str.strip, options)) == options:
        return False
    edges = [
        (text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]) for text in options
    ]
    at = ord(answer) - ord("A")
    if at >= len(edges):
        return False
    right = edges.pop(at)
    for side in (0, 1):
        others = {edge[side] for edge in edges}
        # Of two options either is the odd one, so only added space counts.
        if len(others) == 1 and right[side] not in others and (len(edges) > 1 or right[side]):
            return True
    return False
