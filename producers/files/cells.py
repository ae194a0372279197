"""One cell as the type that its column needs. Each function raises ValueError with the cause."""

import ast
import json
import math
import re
import unicodedata
import warnings
from functools import lru_cache
from typing import Any

from ledger.schemas.base import SAFE_INTEGER

_TRUE = frozenset({"true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero"})
_FALSE = frozenset({"false", "f", "no", "n", "0", "falsch", "faux", "falso"})
_MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"})

# Python's parser takes about a kilobyte for each value of a list.
_PRINTED_VALUES = 100_000

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z]|ID\b)|[\W_]+")
_WHOLE_ID = re.compile(r"(0|-?[1-9][0-9]{0,15})(?:[.,]0{1,2}|\.0{4,})?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:([,. '’])\d{3})(?:\1\d{3})*")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)


@lru_cache(maxsize=2**17)  # a wide table asks for all of its columns, again and again
def normal_name(text: str) -> str:
    """A column name or label without its case, spacing and punctuation: 'Model ID ' is model_id."""
    words = _WORD_BREAK.split(unicodedata.normalize("NFKC", text))
    return "_".join(word for word in words if word).casefold()


def is_missing(value: Any) -> bool:
    """Whether a cell that should hold a number or a label says that it has none."""
    return value is None or (isinstance(value, str) and value.strip().casefold() in _MISSING)


def as_text(value: Any) -> str:
    """Text exactly as it is. A number or boolean is spelled as JSON spells it."""
    if isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)
    if isinstance(value, list | dict):
        raise ValueError("is a list or an object, not text")
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_label(value: Any) -> str:
    """A name that is compared with others, such as a category: trimmed and in one Unicode form."""
    return unicodedata.normalize("NFC", as_text(value).strip())


def as_id(value: Any) -> int | str:
    """An identifier: 70, 70.0 and "70" are one id, while "007" stays text."""
    if type(value) is int and abs(value) <= SAFE_INTEGER:
        return value
    if isinstance(value, bool):
        raise ValueError("is a boolean, not an id")
    text = as_label(value)
    if not text:
        raise ValueError("is empty")
    whole = _WHOLE_ID.fullmatch(text)
    return int(whole[1]) if whole and abs(int(whole[1])) <= SAFE_INTEGER else text


def as_int(value: Any) -> int:
    """A count. Since it is whole, the mark in 1,200 or 1.200 can only group thousands."""
    if type(value) is int:
        return value
    if isinstance(value, str):
        text = _digits(value)
        if re.fullmatch(r"[+-]?\d{1,40}", text):
            return int(text)
        if re.fullmatch(r"[1-9]\d{0,2}\.000", text):
            raise ValueError("may be in thousands or have three decimals; write digits only")
        if grouped := _GROUPED.fullmatch(text):
            return int(text.replace(grouped[1], ""))
    number = as_float(value)
    if not number.is_integer():
        raise ValueError("is not a whole number")
    return int(number)


def as_float(value: Any) -> float:
    """A number, with a decimal point or a decimal comma."""
    if isinstance(value, str):
        text = _digits(value)
        if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
            raise ValueError("may have a decimal comma or a thousands comma; use a decimal point")
        mark = max(text.rfind("."), text.rfind(","))
        if mark > 0 and (grouped := _GROUPED.fullmatch(text[:mark])) and grouped[1] != text[mark]:
            text = text.replace(grouped[1], "")
        value = text.replace(",", ".")
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("is not a number") from None
    if not math.isfinite(number):
        raise ValueError("is not a finite number")
    return number


def as_bool(value: Any) -> bool:
    if isinstance(value, bool):
        return value
    word = normal_name(re.sub(r"[.,]0+\s*$", "", as_text(value)).replace("-", "minus"))
    if word not in _TRUE | _FALSE:
        raise ValueError("is neither true nor false; write true, false, yes, no, 1 or 0")
    return word in _TRUE


def as_list(value: Any) -> list[Any]:
    """A list, also when a CSV cell holds it as JSON, or as Python or NumPy print it."""
    if isinstance(value, list):
        return value
    text = value.strip() if isinstance(value, str) else ""
    if text.startswith("[") and text.endswith("]"):
        for parse in (json.loads, _printed_list):
            try:
                return list(parse(text))
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    raise ValueError('is not a list; write it as JSON, such as ["red", "green"]')


def _printed_list(text: str) -> Any:
    if text.count(",") > _PRINTED_VALUES:
        raise ValueError("is too long")
    # NumPy puts no commas between strings, and Python would join them into one.
    if not _QUOTED.sub("", text[1:-1]).strip():
        text = f"[{','.join(_QUOTED.findall(text))}]"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # LaTeX makes invalid escapes, which keep their backslash
        literal = ast.literal_eval(_QUOTED.sub(lambda quoted: _one_line(quoted[0]), text))
    return json.loads(json.dumps(literal))


def _one_line(quoted: str) -> str:
    return quoted.replace("\r", "\\r").replace("\n", "\\n")


def _digits(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().replace("−", "-")


def as_source_id(cell: object) -> int | str:
    """The id of the question that another translates. Spreadsheets may write 100 as 1.00E+02."""
    try:
        return as_int(cell)
    except ValueError:
        return as_id(cell)
