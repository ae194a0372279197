"""The Python interface: what the commands do, without the command line.

Results are msgspec structs with the fields of the same command's --json. Errors are subclasses
of `LedgerError`, and warnings go to the logger named "ledger".
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from logging import getLogger
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

from ledger.browse.explain.source import Source
from ledger.browse.paper import frames
from ledger.errors import ConflictError, InputError
from ledger.log.log import Log
from ledger.log.trust import Trust, load_trust
from ledger.producers.corrections.rename import Renamed, rename
from ledger.producers.files.in_memory import as_file
from ledger.producers.grading import Graded, grade_by_rule
from ledger.producers.ingest.writing.declared import read_scale
from ledger.producers.ingest.writing.report import Recorded
from ledger.producers.own_grading import grade_with
from ledger.producers.recorder import Recorder
from ledger.releases.build.release import Built
from ledger.releases.tables.unreleased import projection_of
from ledger.remote import local_path
from ledger.schemas.cautions import CautionedFigure
from ledger.schemas.events import KINDS
from ledger.schemas.release import Comparison, ReleaseOptions
from ledger.schemas.sealing import Secrecy
from ledger.scoring.evidence import Evidence
from ledger.study import cloning, events, releasing
from ledger.study.browsing import results
from ledger.study.recording import record_options, record_paths
from ledger.study.status import Status, status
from ledger.verifiers.diff.compare import diff_releases
from ledger.verifiers.diff.result import Diff
from ledger.verifiers.stored import verify_ledger
from ledger.verifiers.verify import verify_release
from ledger.verifiers.verify.intact import check_intact
from ledger.verifiers.verify.summary import (
    LedgerVerification,
    Verification,
    summarise,
    summarise_ledger,
)

__all__ = ["Ledger", "Recorder", "compare", "diff", "figures", "read_table", "verify"]

# A URL must be given as a string, since Path would fold its two slashes.
Place = str | PathLike[str]


class Ledger:
    """One study. Get one from `create`, `open` or `clone`, and close it, or use it in `with`.

    A `location` is a folder or a database URL. Without one, `$LEDGER_URL` or the working folder
    decides, as for the commands.
    """

    def __init__(self, _log: Log) -> None:
        self._log = _log

    @classmethod
    def create(cls, location: Place | None = None, *, origin: str | None = None) -> Self:
        """As `ledger init`, except that it opens the ledger which is there already."""
        try:
            return cls(Log.create(_text(location), origin=origin))
        except ConflictError:
            log = Log.open(_text(location))
            if origin in (None, log.origin):
                return cls(log)
            log.close()
            raise

    @classmethod
    def open(cls, location: Place | None = None) -> Self:
        return cls(Log.open(_text(location)))

    @classmethod
    def clone(
        cls,
        source: Place,
        location: Place | None = None,
        *,
        keys: Sequence[str] = (),
        origin: str | None = None,
    ) -> Self:
        """As `ledger clone`: continue from a release, or copy another ledger."""
        return cls(cloning.clone(fspath(source), _text(location), _trust(keys, None), origin))

    @property
    def key(self) -> str:
        """Your public key, as `ledger key show` prints it."""
        return self._log.signer.public.vkey

    def record(
        self,
        *paths: Any,
        run: str | None = None,
        on: str | None = None,
        kind: str | None = None,
        model: str | None = None,
        mapping: Mapping[str, str] | None = None,
        keys: str | None = None,
        encoding: str | None = None,
        license: str | None = None,
        scale: str | Sequence[float] | None = None,
        benchmark: str | None = None,
        questions: int | None = None,
        settings: Place | Mapping[str, Any] | None = None,
        human: bool = False,
        own_questions: bool = False,
        supersede: bool = False,
        allow_mixed_prompts: bool = False,
        dry_run: bool = False,
    ) -> Recorded:
        """As `ledger record`. `mapping` goes from a field to the column that holds it.

        In place of a path, give dicts, an Arrow table, a data frame or a Hugging Face dataset.
        """
        if not paths:
            raise InputError("give at least one file or folder to record")
        if run is None and not all(isinstance(path, str | PathLike) for path in paths):
            raise InputError("rows in memory have no file to name their run after: give run=")
        options = record_options(
            scale=scale,
            benchmark=benchmark,
            questions=questions,
            settings=settings,
            run=run,
            on=on,
            kind=kind,
            model=model,
            mapping=dict(mapping or {}),
            keys=keys,
            encoding=encoding,
            license=license,
            human=human,
            own_questions=own_questions,
            supersede=supersede,
            allow_mixed_prompts=allow_mixed_prompts,
            dry_run=dry_run,
        )
        with ExitStack() as stack:
            files = [
                fspath(each)
                if isinstance(each, str | PathLike)
                else stack.enter_context(as_file(each))
                for each in paths
            ]
            recorded = record_paths(self._log, files, options)
        _warn(recorded.warnings)
        return recorded

    def recorder(
        self,
        run: str,
        *,
        on: str | None = None,
        attempts: int = 1,
        model: str | None = None,
        revision: str | None = None,
        sampling: Mapping[str, Any] | None = None,
        scale: str | Sequence[float] | None = None,
        benchmark: str | None = None,
        supersede: bool = False,
    ) -> Recorder:
        """A context manager that appends results from your own evaluation loop.

        With `on`, it plans `attempts` at every question of that run, and counts those it lacks.
        """
        return Recorder(
            self._log,
            run,
            on=on,
            attempts=attempts,
            model=model,
            revision=revision,
            sampling=sampling,
            scale=scale,
            benchmark=benchmark,
            supersede=supersede,
        )

    def grade(
        self,
        run: str,
        function: str | Callable[..., Any] | None = None,
        *,
        rule: str | Callable[..., Any] | None = None,
        name: str | None = None,
        tolerance: float | None = None,
        corrected: bool = False,
        scale: str | Sequence[float] | None = None,
    ) -> Graded:
        """As `ledger grade --rule`, or as `--with` for a callable or a `FILE.py:FUNCTION`."""
        if (function is None) == (rule is None):
            raise InputError("give either a function or rule=")
        if not isinstance(rule, str):
            if tolerance is not None or corrected:
                raise InputError("tolerance= and corrected= go with a built-in rule")
            chosen = None if scale is None else read_scale(scale)
            return grade_with(self._log, run, function or rule or "", name=name, scale=chosen)
        return grade_by_rule(
            self._log, run, rule, name=name, tolerance=tolerance, corrected=corrected
        )

    def rename(self, old: str, new: str, *, model: str | None = None) -> Renamed:
        """As `ledger rename`."""
        return rename(self._log, old, new, model)

    def release(
        self,
        name: str,
        *,
        out: Place | None = None,
        compare: Sequence[tuple[str, str]] = (),
        runs: Sequence[str] = (),
        whole: Sequence[str] = (),
        dry_run: bool = False,
        publish_history: bool = False,
        allow_secrets: Sequence[str] = (),
        sealed: bool = False,
        show: Sequence[str] = (),
        unseal: Sequence[str] = (),
    ) -> Built:
        """As `ledger release`. `compare` holds (run, baseline) pairs.

        While nothing was recorded since, the same call again gives the same release.
        """
        built = releasing.release(
            self._log,
            name,
            None if out is None else Path(out),
            compare=_comparisons(compare),
            runs=_several(runs),
            whole=_several(whole),
            dry_run=dry_run,
            publish_history=publish_history,
            allow_secrets=_several(allow_secrets),
            secrecy=Secrecy(sealed, _several(show), _several(unseal)),
            again_ok=True,
        )
        _warn(_cautions(built.figures))
        return built

    def verify(self) -> LedgerVerification:
        """As `ledger verify` without a release."""
        return summarise_ledger(verify_ledger(self._log))

    def status(self) -> Status:
        return status(self._log)

    def events(
        self, *, run: str | None = None, kind: str | None = None
    ) -> Iterator[dict[str, Any]]:
        """As `ledger log --json`: each event's own JSON, with its `id` and `position`."""
        if kind is not None and kind not in KINDS:
            raise InputError(f"there is no kind of event {kind!r}. The kinds: {', '.join(KINDS)}.")
        reader = self._log.reader()
        found = events.of_run(reader, run, [kind] if kind else [], newest=False)
        return map(events.described, found)

    def show(self, event_id: str) -> dict[str, Any]:
        """As `ledger show --json`. The first digits of an id are enough."""
        return events.show(self._log.reader(), event_id)

    def table(
        self, name: str, *, split: str | None = None, compare: Sequence[tuple[str, str]] = ()
    ) -> Any:
        """A pyarrow.Table, as a release made now would hold it, with a `split` column."""
        from ledger.releases.tables.arrow import projected_table

        options = releasing.study_settings(self._log)[0]
        options.compare = _comparisons(compare) or options.compare
        evidence = Evidence(self._log.relations(), options)
        return projected_table(projection_of(evidence, with_figures=name == "figures"), name, split)

    def figures(self) -> Any:
        """Every figure of every finished run as a pyarrow.Table, with its cautions."""
        return frames.figures(Source.of_ledger(self._log, ReleaseOptions()))

    def compare(self, **choice: Any) -> Any:
        """As `compare` of a release, for the ledger as it stands."""
        return frames.comparison(Source.of_ledger(self._log, ReleaseOptions()), **choice)

    def __repr__(self) -> str:
        return f"<Ledger at {self._log.name}>"

    def close(self) -> None:
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def verify(
    release: Place,
    *,
    keys: Sequence[str] = (),
    trust: Place | None = None,
    previous: Place | None = None,
    attestations: Sequence[Place] = (),
    graders: Sequence[Place] = (),
) -> Verification:
    """As `ledger verify RELEASE`. It returns only if every check holds and the signer is trusted.

    Raises VerificationError, UntrustedError or NewerFormatError otherwise.
    """
    trusted = _trust(keys, trust)
    with ExitStack() as stack:
        folder, *more = (
            stack.enter_context(local_path(place)) for place in (release, *_several(attestations))
        )
        earlier = None if previous is None else stack.enter_context(local_path(previous))
        files = list(map(Path, _several(graders)))
        result = summarise(verify_release(folder, trusted, earlier, graders=files), trusted, more)
    _warn([*result.warnings, *_cautions(result.figures)])
    return result


def diff(
    before: Place, after: Place, *, keys: Sequence[str] = (), trust: Place | None = None
) -> Diff:
    """As `ledger diff`. Both releases are verified first."""
    result = diff_releases(fspath(before), fspath(after), _trust(keys, trust))
    _warn(dict.fromkeys(warning for figure in result.figures for warning in figure.warnings))
    return result


def figures(release: Place, *, keys: Sequence[str] = (), trust: Place | None = None) -> Any:
    """A verified release's figures as a pyarrow.Table, with their cautions."""
    with results(fspath(release), _trust(keys, trust)) as source:
        return frames.figures(source)


def compare(
    release: Place, *, keys: Sequence[str] = (), trust: Place | None = None, **choice: Any
) -> Any:
    """As `ledger compare`: a pyarrow.Table of the pairs, with each side's score and rank.

    The keywords are `runs`, `baseline`, `by`, `metric`, `grader` and `score`.
    """
    with results(fspath(release), _trust(keys, trust)) as source:
        return frames.comparison(source, **choice)


def read_table(release: Place, name: str, *, split: str | None = None) -> Any:
    """A release's table as a pyarrow.Table, with a `split` column.

    Its signature and digests are checked first; an untrusted signer only earns a warning.
    """
    from ledger.releases.tables.arrow import release_table

    with local_path(release) as folder:
        check_intact(folder)
        return release_table(folder, name, split)


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        getLogger("ledger").warning("%s", warning)


def _cautions(figures: Iterable[CautionedFigure]) -> Iterator[str]:
    """Those on the overall figures, which a command prints beside them."""
    for figure in figures:
        for caution in () if figure.by else figure.cautions:
            yield f"{figure.label()}: {caution.message}"


def _text(place: Place | None) -> str | None:
    return None if place is None else fspath(place)


def _several(values: Any) -> list[Any]:
    """One string is a sequence too, of its letters; nobody means that."""
    return [values] if isinstance(values, (str, PathLike)) else list(values)


def _comparisons(pairs: Sequence[tuple[str, str]]) -> list[Comparison]:
    if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise InputError('compare takes (run, baseline) pairs, such as [("open", "closed")]')
    return [Comparison(*pair) for pair in pairs]


def _trust(keys: Sequence[str], trust: Place | None) -> Trust:
    return load_trust(None if trust is None else Path(trust), _several(keys))
