"""Which fields of an event lose their secrets. Every event passes through here into the log.

Questions, responses and prompts are not among them: they are evidence, and are never altered.
"""

import tomllib
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from operator import attrgetter
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ledger.errors import InputError
from ledger.log.secret_values import CREDENTIALS, PATHS, Cleaner, Mode
from ledger.schemas.calibration import Deviation
from ledger.schemas.citation import Citation
from ledger.schemas.evidence import (
    Annotation,
    Conversion,
    Failure,
    Generation,
    Retraction,
    Selection,
    Split,
    Usage,
    Verdict,
)
from ledger.schemas.release import CardText
from ledger.schemas.runs import Judge, Run, RunFinished, RunStarted, Source, Study

S = TypeVar("S", bound=Struct)

# The short texts beside `extra` that are no question, response or prompt.
LABELS: dict[type, tuple[str, ...]] = {
    Selection: (),
    Conversion: ("model",),
    Generation: ("model", "finish_reason", "prompts", "template"),
    Verdict: (
        *("judge", "judge_model", "model", "judge_finish_reason"),
        *("prompts", "template", "output_mode", "reasoning_effort"),
    ),
    Failure: ("error", "part"),
    Usage: ("finish_reason", "provider", "match_method", "reasoning_tokens_source"),
    Annotation: ("source", "potential_reason"),
    Citation: ("source", "benchmark", "subject", "model"),
}
_SETTINGS: dict[type, tuple[str, ...]] = {
    Run: ("model", "revision", "engine", "sampling", "seeds", "judges", "parameters", "settings"),
    Judge: ("name", "label", "revision", "sampling", "model", "settings"),
    RunStarted: ("packages", "hardware", "dtype", "environment"),
    RunFinished: ("notes", "energy"),
    Source: ("name", "uri", "revision", "license"),
    Split: ("method",),
    Retraction: ("reason",),
    Deviation: ("reason",),
    CardText: CardText.__struct_fields__,
}
# Where the importers keep further responses and prompts of an attempt: as texts or lists.
_EVIDENCE_IN_EXTRA = frozenset({"responses", "messages", "system"})
_NAMES_SHOWN = 40

_labels_of: dict[type, Callable[[Any], Any]] = {
    kind: attrgetter("kind", *names) for kind, names in LABELS.items()
}


class SecretFilter:
    """Takes credentials, home paths and user names out of events, and says from where."""

    def __init__(self) -> None:
        self._cleaner = Cleaner()
        self._clean_labels: set[Any] = set()
        self._said: set[tuple[str, str]] = set()

    def __call__(self, data: Any) -> Any:
        """`data` without secrets: the very same object, where it has none."""
        try:
            if labels_of := _labels_of.get(type(data)):
                if labels_of(data) not in self._clean_labels:
                    data = self._with_clean_labels(data)
                return data if data.extra is None else self._with_clean_extra(data)
            if isinstance(data, Study):
                return self._study(data)
            return self._cleaned(data, _SETTINGS.get(type(data), ()), "setting")
        except (RecursionError, TypeError) as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise InputError(
                f"this {type(data).__name__.lower()} cannot be stored: {cause}"
            ) from None

    def passes(self, data: Sequence[Any]) -> bool:
        """Whether a call would change none of these, which are of one kind in `LABELS`."""
        labels = map(_labels_of[type(data[0])], data)
        known = self._clean_labels.issuperset(labels)
        doubtful = filter(attrgetter("extra"), data) if known else data
        return all(self.quietly(each) is each for each in doubtful)

    def _cleaned(self, data: S, fields: Iterable[str], mode: Mode) -> S:
        changes: dict[str, Any] = {}
        for name in fields:
            if (value := getattr(data, name)) is None:
                continue
            if name == "judges":
                new = [self(judge) for judge in value]
                new = value if new == value else new
            else:
                new = self._cleaner.value(value, mode, (name,))
            if new is not value:
                changes[name] = new
        if isinstance(data, Run) and "judges" in changes and data.instruments:
            changes["instruments"] = {public_name(n): id for n, id in data.instruments.items()}
        return replace(data, **changes) if changes else data

    def _with_clean_labels(self, data: S) -> S:
        mode: Mode = "column" if isinstance(data, Annotation) else "setting"
        cleaned = self._cleaned(data, LABELS[type(data)], mode)
        if cleaned is data and len(self._clean_labels) < 4096:
            self._clean_labels.add(_labels_of[type(data)](data))
        return cleaned

    def _with_clean_extra(self, data: Any) -> Any:
        kind, extra = type(data), data.extra
        columns = extra
        if kind is Generation and not _EVIDENCE_IN_EXTRA.isdisjoint(extra):
            columns = {
                name: cell
                for name, cell in extra.items()
                if name not in _EVIDENCE_IN_EXTRA or isinstance(cell, dict)
            }
        cleaned = self._cleaner.value(
            columns, "question" if kind is Selection else "column", ("extra",)
        )
        if cleaned is columns:
            return data
        return replace(data, extra=cleaned | {n: extra[n] for n in extra if n not in columns})

    def _study(self, study: Study) -> Study:
        """The file's digest would confirm a guess at what was removed, so it goes too."""
        if study.text is None:
            return study
        settings = self._cleaner.value(tomllib.loads(study.text), "setting", ())
        text = self._cleaner.text(study.text, "setting", (study.name,))
        if not _reads_as(text, settings):
            import tomlkit

            text = tomlkit.dumps(settings)
        return (
            study
            if text == study.text
            else Study(study.name, sha256(text.encode()).hexdigest(), text)
        )

    def quietly(self, data: S) -> S:
        """As a call, for data that is only compared: nothing is noted as removed."""
        noted, self._cleaner.removed = self._cleaner.removed, {}
        try:
            clean: S = self(data)
        finally:
            self._cleaner.removed = noted
        return clean

    def removed(self) -> list[str]:
        """What was removed since the last call, such as "credentials in sampling.api_key"."""
        found, self._cleaner.removed = self._cleaner.removed, {}
        return _listed(found)

    def warnings(self, *, again: bool = False) -> list[str]:
        """As `removed`, in sentences. A name is given only once, unless it is wanted `again`."""
        found, self._cleaner.removed = self._cleaner.removed, {}
        new = [each for each in found if again or each not in self._said]
        self._said.update(new)
        return [f"removed before recording: {what}" for what in _listed(new)]


def without_secrets(data: S) -> S:
    """An event's data as the log would store it."""
    clean: S = SecretFilter()(data)
    return clean


def public_name(name: str) -> str:
    """The name of a run, model or judge as the log would store it."""
    return Cleaner().text(name, "setting", ("name",))


def _reads_as(text: str, settings: Any) -> bool:
    try:
        return bool(repr(tomllib.loads(text)) == repr(settings))  # NaN equals no NaN
    except tomllib.TOMLDecodeError:
        return False


def _listed(found: Iterable[tuple[str, str]]) -> list[str]:
    pairs, lines = list(found), []
    for what in (CREDENTIALS, PATHS):
        if names := [name for kind, name in pairs if kind == what]:
            more = f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN)
            lines.append(f"{what} in {', '.join(names[:_NAMES_SHOWN])}{more}")
    return lines
