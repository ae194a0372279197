"""`numeric@1`: the response's number is within a relative `tolerance` of the reference's. Frozen.

The number is the one after "####", else the one in the last statement of an answer, else the one
in the last sentence. A passage with several different numbers gives none, unless an equals sign
singles out the result. Units and percent signs are not read. Arithmetic is exact.
"""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from unicodedata import normalize

from ledger.errors import InputError
from ledger.scoring.rules.ruling import DEFAULT_TOLERANCE, NO_ANSWER, AnswerKey, Ruling
from ledger.scoring.statements_v1 import WINDOW, Reply

_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}


def _improper(mixed: re.Match[str]) -> str:
    whole, top, bottom = map(int, mixed.groups())
    return f"{whole * bottom + top}/{bottom}" if top < bottom else mixed[0]


def _decomposed(match: re.Match[str]) -> str:
    return normalize("NFKC", match[0])


Rewrite = tuple[str, str | Callable[[re.Match[str]], str]]
REWRITES: tuple[Rewrite, ...] = (
    (r"\{,\}|,\\!", ","),
    (r"\\[,!;]|\\?\$|[€£¥]|\*\*(?![0-9-])|(?<![0-9])\*\*|\^\{?\\circ\}?", ""),
    (r"[⁺⁻]?[⁰¹²³⁴-⁹]+", lambda power: f"^{{{_decomposed(power)}}}"),
    (r"(?<=[0-9])(?=\\[dt]?frac|[¼-¾⅐-⅞])", " "),
    (r"[¼-¾⅐-⅞]", _decomposed),
    (r"−", "-"),
    (r"⁄", "/"),
    (r"\\[dt]?frac ?\{(-?[0-9.]+)\} ?\{([0-9.]+)\}", r"\1/\2"),
    (r"\\[dt]?frac ?([0-9])([0-9])", r"\1/\2"),
    (r"(?<![0-9.,/])([0-9]{1,9}) +([0-9]{1,2})/([0-9]{1,9})(?![0-9]|[.,][0-9])", _improper),
    (r"(?<=[0-9]) ?(?:\\times|\\cdot|[x×*·]) ?10 ?\^ ?[{(]?([-+]?[0-9]+)[})]?", r"e\1"),
    (
        rf"(?ai)(?<=[0-9]) ?(?:\\text\w* ?\{{ ?)?({'|'.join(_SCALES)})\b",
        lambda scale: f"e{_SCALES[scale[1].lower()]}",
    ),
    (r"(?<=[0-9])[ \u00a0\u202f](?=[0-9]{3}(?![0-9/]))", ""),
    (r"(?<=[A-Za-z}])\^\{?-?[0-9]\}?", ""),  # the 2 of m/s^2
)
_UNSIGNED = r"(?:[0-9]+(?:[.,][0-9]+)*|\.[0-9]+)"
NUMBER = re.compile(
    rf"(?<![A-Za-z0-9_.])(?P<top>-?{_UNSIGNED})(?:[eE](?P<power>[-+]?[0-9]+))?"
    rf"(?: ?/ ?(?P<bottom>{_UNSIGNED}))?"
)
_GROUPED = {
    ",": re.compile(r"-?[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3}(?:\.[0-9]+)?"),
    ".": re.compile(r"-?[1-9][0-9]{0,2}(?:(?:\.[0-9]{3})+,[0-9]+|(?:\.[0-9]{3}){2,})"),
}
_SENTENCE_END = re.compile(r"[.!?]\s|[。\n]")
_EXPLANATION = re.compile(r", (?:because|since|as|which|not)\b| (?:because|since)\b| \(")
_DIGIT = re.compile(r"[0-9]")
_RESULT = re.compile(r"=|≈|\\approx")
NOT_A_PLAIN_NUMBER = re.compile(
    r"\\(?:sqrt|pi|[dt]?frac|pm|[lg]eq?)(?![a-z])|[√π±≤≥]|[0-9]\^|\bnot\b|n't\b"
    r"|\b(?:sqrt|ln|log|exp|sin|cos|tan) ?[({_0-9]"
    r"|(?i:[0-9] ?(?:hundred|dozen|lakh|crore|bn|[a-z]+illi[oa]\w+|and a (?:half|quarter))\b)"
    r"|[0-9] ?[万萬亿億]|(?:/ ?|[0-9]e[-+]?)[0-9.,]+e[-+]?[0-9]"
)


def grade(response: str, key: AnswerKey, parameters: Mapping[str, object]) -> Ruling | None:
    tolerance = parameters.get("tolerance", DEFAULT_TOLERANCE)
    if not isinstance(tolerance, int | float) or not 0 <= tolerance < 1:
        raise InputError(f"the tolerance must be at least 0 and below 1, not {tolerance!r}")
    references = [found[0] for found in map(_number, key.texts()) if found]
    if not references:
        return None
    given = _number(response)
    if given is None:
        return NO_ANSWER
    allowed = Fraction(str(tolerance))
    close = any(abs(given[0] - reference) <= allowed * abs(reference) for reference in references)
    return Ruling("match" if close else "no_match", given[1])


def _number(response: str) -> tuple[Fraction, str] | None:
    reply = Reply(response)
    text = reply.text[: reply.end_after(0)].rstrip()
    _, marked, tail = text.rpartition("####")
    if marked and NUMBER.match(_plain(tail[:WINDOW].strip())) and "\n" not in tail:
        return _sole_number(tail[:WINDOW])
    stated = reply.final_statement()
    if stated is not None and _DIGIT.search(stated):
        return _sole_number(_EXPLANATION.split(_SENTENCE_END.split(stated)[0])[0])
    sentences = _SENTENCE_END.split(text[-WINDOW:].removesuffix("\\]").rstrip("$ \n"))
    if len(sentences) == 1 and len(text) > WINDOW:
        return None
    if len(sentences) > 1 and text[-1].isalpha():  # cut off in mid-sentence
        return None
    return _sole_number(sentences[-1] or sentences[len(sentences) - 2])


def _plain(passage: str) -> str:
    for pattern, replacement in REWRITES:
        passage = re.sub(pattern, replacement, passage)
    return passage


def _sole_number(passage: str) -> tuple[Fraction, str] | None:
    result = _plain(_RESULT.split(passage)[-1])
    if NOT_A_PLAIN_NUMBER.search(result):
        return None
    try:
        numbers = {value_of(match): match[0] for match in NUMBER.finditer(result)}
    except (ValueError, ZeroDivisionError):
        return None
    return next(iter(numbers.items())) if len(numbers) == 1 else None


def value_of(match: re.Match[str]) -> Fraction:
    power = int(match["power"] or 0)
    if abs(power) > 999:
        raise ValueError("exponent out of range")
    return _decimal(match["top"]) * Fraction(10) ** power / _decimal(match["bottom"] or "1")


def _decimal(digits: str) -> Fraction:
    """Read 1,234.5 and 1.234,5 alike. A lone comma before exactly three digits groups them."""
    for separator, grouped in _GROUPED.items():
        if grouped.fullmatch(digits):
            digits = digits.replace(separator, "")
            break
    return Fraction(digits.replace(",", "."))
