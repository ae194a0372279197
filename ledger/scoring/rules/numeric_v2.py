"""`numeric@2`: the answer is one number, within a relative `tolerance` of the key. Frozen.

The answer is what follows "####", else the last statement, else the last sentence. It is a number
only if nothing beside the number changes what it means: an interval, an inequality, a variable or
a second solution does. A key that is not one number cannot be used. Digits are read as in
`numeric@1`, and arithmetic is exact.
"""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from ledger.errors import InputError
from ledger.scoring.reasoning import Answer
from ledger.scoring.rules.numeric_v1 import (
    NOT_A_PLAIN_NUMBER,
    NUMBER,
    REWRITES,
    Rewrite,
    value_of,
)
from ledger.scoring.rules.ruling import DEFAULT_TOLERANCE, NO_ANSWER, AnswerKey, Ruling
from ledger.scoring.rules.units_v2 import conflict, unit_at
from ledger.scoring.statements_v1 import WINDOW, Reply
from ledger.scoring.statements_v2 import final_statement

# The default tolerance is for the rounding of floats, and must not cover a large number's units.
_MOST_ROUNDING = Fraction(1, 10**6)

_TEXT = r"\\(?:text|mathrm|textrm|mbox|textbf|mathbf|operatorname)(?: ?\{([^{}]*)\})"
_BEFORE_DIGITS: tuple[Rewrite, ...] = (
    (r"(?![0-9])\d", lambda digit: str(int(digit[0]))),  # of another script
    (r"(?<=\d)[．٫](?=\d)", "."),
    (r"\\(?:left|right|displaystyle)(?![a-z])|\\[()\[\]]|<<[^<>]*>>", ""),
    (r"\\[ :]|~(?=\\)|(?<=\d)~|\\q?quad", " "),
    (r"\^ ?\{?\\circ\}?|\\degree", "°"),
    (r"\\%", "%"),
    (r",\\! ", ","),
    (r"\\Omega", "Ω"),
    (r"\\mu ?", "μ"),
    (r"\\(?:textbf|mathbf) ?\{([^{}]*)\}", r"\1"),
    (r"(?<=\d)\\[,;](?=[A-Za-z])", " "),
    (_TEXT, r" \1"),
    (r"  +", " "),
    (r"\^\{? ?(st|nd|rd|th)\b\}?", r"\1"),
    (r"(?<![\w)])[–—‐‑‒－](?=[$\\]*[\d.])|(?i:(?<!\d )\b(?:negative|minus) )(?=[$\\]*[\d.])", "-"),
    (r"(?<![\w)])(?<![\w)] )- +(?=\\[dt]?frac|\d)", "-"),
    (r"(\\[dt]?frac) ?(?:(\d)|\{(-?[\d.]+)\}) ?(?:(\d)|\{([\d.]+)\})", r"\1{\2\3}{\4\5}"),
    (r"(?<=[A-Za-z])([²³])", lambda power: "^" + "23"["²³".index(power[1])]),
)
# The last of the shared rewrites drops the power of a unit, which is read here.
_REWRITES = [(re.compile(pattern), new) for pattern, new in (*_BEFORE_DIGITS, *REWRITES[:-1])]
_CURRENCY = re.compile(r"\\\$|[€£¥]|^[^$]*\$(?=-?[\d.][^$]*$)")

_SENTENCE_END = re.compile(r"[.!?]\s|[。\n]")
_EXPLANATION = re.compile(r", (?:because|since|as|which|not)\b| (?:because|since)\b|(?<=[\w%$]) \(")
_RESULT = re.compile(r"(?<![<>!/])=|≈|\\approx")
_NAME = r"(?:[A-Za-z]|\\[a-z]+)(?:_\{?\w+\}?)?"
_ANOTHER_SOLUTION = re.compile(rf"\bor\b|\d\W*(?:[,;]|\band\b|\s)\s*{_NAME} *$")
_ALGEBRA = re.compile(
    r"(?<![A-Za-z\\])[A-Za-z](?: ?[-+^*] ?(?:\d|[A-Za-z]\b)| ?/ ?\d)|[-+*] ?[A-Za-z]\b *$"
    r"|\d[a-df-ik-np-z](?![A-Za-z\d/])|\|"
)
_MATHEMATICS = re.compile(r"\\[A-Za-z{}]|[<>≠∞∪∈^|+⌊⌈∛]|_[{\d]|!=|\.\.\.|…")
_QUALIFIED = re.compile(
    r"(?:\b(?:than|least|most|over|under|above|below|up to|between|twice|half(?: of)?|root of"
    r"|square of|cube of|multiples? of|except|plus|minus|times)"
    r"|(?<![A-Za-z])[a-z] ?[-*/×÷·]|[/×÷·]|(?<![A-Za-z])[A-Za-z]\(|[(\[]\s*[A-Za-z]\s*,)\s*$",
    re.IGNORECASE,
)
_CONTINUED = re.compile(
    r"\s*(?:(?:or|and) (?:more|less|fewer|higher|lower|greater|above|below|up)\b"
    r"|(?:squared|cubed|factorial|pi|halves|thirds|fourths|fifths|tenths|repeating|recurring)\b"
    r"|(?i:mil(?:a|le|lón|lones|hão|hões|ion\w*|iard\w*|yon|joen)?|mio|mrd|mln|tausend"
    r"|тыс\w*|милли[оа]\w+|млн|млрд)\b|[千百](?![克米瓦帕焦卡升])|[만억천]"
    r"|[-*/×÷·]\s*(?:[A-Za-z]\b|\()|,\s*-?(?:inf\w*|[a-z])\s*[)\]]|[b-zMB](?![\w'’-]))|[(?]"
)
_ORDINAL = re.compile(r"(?:st|nd|rd|th)\b")
_GLUED = re.compile(r"[A-Za-zα-ω]")
_PAIR = re.compile(r"[(\[][^()\[\]]*\d,-?\d[^()\[\]]*[)\]]")
_BARE_COMMA = re.compile(r"\d,(?!\d{3}(?!\d)|\d\d,\d)\d")
_DASH_OR_SIGN = re.compile(r"\s*- +\d")
_MAY_BE_A_LIST = re.compile(r"\s*-?\d+,(?!\d{3}\b|0\d)\d+\s*")
_LEADING = re.compile(r"[\W_]*(?i:(?:about|approx(?:imately|\.)?|around|roughly|USD|Rs\.?) )?\W*")
_MONTHS = "January|February|March|April|May|June|July|August|September|October|November|December"
_TRAILING = re.compile(rf"(?!.*\b(?:or|and|to|BCE?|[AaPp]\.?[Mm]|{_MONTHS})\b)\W*(?:\w+\W*){{0,4}}")


class _Quantity(NamedTuple):
    """`glued`: a lone letter follows the digits, as in "5m", which may be a unit or a variable."""

    value: Fraction
    digits: str
    unit: str
    glued: bool


class _Passage(NamedTuple):
    """`formula`: it is mathematics and no prose. `stated`: it is given as the answer."""

    text: str
    formula: bool = False
    stated: bool = True


def grade(answer: Answer, key: AnswerKey, parameters: Mapping[str, object]) -> Ruling | None:
    tolerance = parameters.get("tolerance", DEFAULT_TOLERANCE)
    if not isinstance(tolerance, int | float) or not 0 <= tolerance < 1:
        raise InputError(f"the tolerance must be at least 0 and below 1, not {tolerance!r}")
    references = list(filter(None, map(_key, key.texts())))
    if not references:
        return None
    passage = _passage(answer.text)
    given = passage and _quantity(passage, bare=answer.opening and not passage.stated)
    if given is None:
        # The key "-2,1" may be a list of two numbers, and the response that very list.
        return None if all(map(_MAY_BE_A_LIST.fullmatch, key.texts())) else NO_ANSWER
    comparable = [
        reference.value
        for reference in references
        if not conflict(given.unit, reference.unit) and (reference.unit or not given.glued)
    ]
    if not comparable:
        return NO_ANSWER
    close = any(abs(given.value - value) <= _allowed(tolerance, value) for value in comparable)
    return Ruling("match" if close else "no_match", given.digits)


def _allowed(tolerance: float, reference: Fraction) -> Fraction:
    allowed = Fraction(str(tolerance)) * abs(reference)
    return allowed if tolerance > DEFAULT_TOLERANCE else min(allowed, _MOST_ROUNDING)


def _key(text: str) -> _Quantity | None:
    """A key is a number with at most a unit, or a worked solution that states one."""
    passage = _stated(Reply(text))
    if passage is None and len(text) > WINDOW:
        return None
    found = _quantity(passage or _Passage(text.strip(), formula="," not in text), bare=True)
    return None if found is None or found.glued else found


def _stated(reply: Reply) -> _Passage | None:
    text = reply.text[: reply.end_after(0)].rstrip()
    _, marked, tail = text.rpartition("####")
    if marked and "\n" not in tail and NUMBER.match(_plain(tail[:WINDOW].strip())):
        return _Passage(tail[:WINDOW])
    statement = final_statement(reply)
    if statement is None or statement.boxed:
        return statement and _Passage(statement.text, formula=True)
    sentence = _SENTENCE_END.split(statement.text.strip())[0]
    if not any(map(str.isnumeric, sentence)):
        return None
    formula = re.fullmatch(r"\W*(?:\$[^$]+\$|\\\(.+\\\))\W*", sentence)
    return _Passage(_EXPLANATION.split(sentence)[0], formula=formula is not None)


def _passage(response: str) -> _Passage | None:
    reply = Reply(response)
    if stated := _stated(reply):
        return stated
    text = reply.text[: reply.end_after(0)].rstrip()
    sentences = _SENTENCE_END.split(text[-WINDOW:].removesuffix("\\]").rstrip("$ \n"))
    if len(sentences) == 1 and len(text) > WINDOW:
        return None
    if len(sentences) > 1 and text[-1].isalpha():  # cut off in mid-sentence
        return None
    return _Passage(sentences[-1] or sentences[len(sentences) - 2], stated=False)


def _plain(passage: str) -> str:
    for pattern, replacement in _REWRITES:
        passage = pattern.sub(replacement, passage)
    return " ".join(passage.split())


def _result(text: str, *, bare: bool) -> str | None:
    """What follows the last equals sign, unless that is one side of an equation or one solution."""
    *working, result = _RESULT.split(text)
    if any(_ANOTHER_SOLUTION.search(part) for part in working[1:]):
        return None
    if working and bare and not re.fullmatch(rf"\s*{_NAME}\s*", working[0]):
        return None
    return None if len(working) == 1 and _ALGEBRA.search(working[0][-40:]) else result


def _quantity(passage: _Passage, *, bare: bool) -> _Quantity | None:
    """The one number of a passage. If it must be `bare`, no words may lead up to it."""
    unclear = _BARE_COMMA.search if passage.formula else _DASH_OR_SIGN.match
    if _PAIR.search(passage.text) or unclear(passage.text):
        return None
    text = _result(_plain(passage.text), bare=bare)
    if text is None or NOT_A_PLAIN_NUMBER.search(text) or not (number := NUMBER.search(text)):
        return None
    before, after = text[: number.start()].strip(), text[number.end() :]
    before = "" if before == "+" else f"{before} "
    unit, length = unit_at(after)
    rest = after[length:] if unit else _ORDINAL.sub("", after, 1)
    rest = re.sub(r"(?<=[A-Za-z]{2}) ?\^\{?-?\d\}?", "", rest)  # as in "units^2"
    if (
        any(map(str.isdigit, before if bare or passage.formula else ""))
        or _MATHEMATICS.search(f"{before} {rest}")
        or _QUALIFIED.search(before)
        or (_CONTINUED.match(rest) and not unit)
        or _GLUED.match(rest)
        or (passage.formula and re.match(r" ?[!aI](?!\w)", rest))
        or (bare and not (_LEADING.fullmatch(before) and _TRAILING.fullmatch(rest)))
    ):
        return None
    try:
        value, others = value_of(number), {value_of(each) for each in NUMBER.finditer(rest)}
    except (ValueError, ZeroDivisionError):
        return None
    # Prose may repeat its result. In "(2, 2)" or "2 - 2", the second number is another one.
    if others - {value} or (others and not re.search(r"[^\W\d]{2}\D*\d", rest)):
        return None
    glued = length == 1 and after[0].isalpha()
    currency = _CURRENCY.search(passage.text)
    return _Quantity(value, number[0], unit or (currency[0][-1] if currency else ""), glued)
