"""Makes a release: draft it, stage the folder, append its events, and rename."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import msgspec

from ledger import __version__
from ledger.errors import ConflictError, InputError, StoreError
from ledger.log import dsse, stages
from ledger.log.log import Log
from ledger.log.note import Note
from ledger.log.relations import read_checked
from ledger.log.secret_filter import SecretFilter
from ledger.progress import Progress, silent
from ledger.releases.build import forks, provenance, staging
from ledger.releases.build.disclosure.preview import Disclosure, disclosure
from ledger.releases.build.draft import Draft
from ledger.releases.carried import carried_files
from ledger.releases.destinations import refuse_inside_release
from ledger.releases.documents.card import CARD_VERSION, render_card
from ledger.releases.documents.croissant import render_croissant
from ledger.releases.documents.report import render_report
from ledger.releases.metrics import inventory
from ledger.releases.metrics.cautions import with_cautions
from ledger.releases.sealing.stand_ins import with_stand_ins
from ledger.releases.tables import parquet
from ledger.schemas import release as layout
from ledger.schemas.cautions import CautionedFigure
from ledger.schemas.custody import Released
from ledger.schemas.release import CardText, Manifest, ReleaseOptions, TreeHead
from ledger.schemas.sealing import Secrecy
from ledger.schemas.shown import Rows, Shown, figure_rows
from ledger.scoring.evidence import Evidence

_NAME = re.compile("[A-Za-z0-9][A-Za-z0-9._-]{0,99}")

_log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Built(Shown):
    """A release. After a dry run, `disclosure` says what it would make public, and it has no
    folder on disk and no `sha256`."""

    folder: Path
    manifest: Manifest
    sha256: str
    figures: list[CautionedFigure]
    disclosure: Disclosure | None = None

    def summary(self) -> str:
        counts = f"{self.manifest.checkpoint.size:,} events, {len(self.figures):,} figures"
        return f"Release {self.manifest.name} in {self.folder}: {counts}"

    def rows(self) -> Rows:
        return figure_rows(self.figures)


def release_event(manifest: Manifest, digest: str) -> Released:
    return Released(manifest.name, digest, manifest.checkpoint.size, manifest.checkpoint.root)


def build_release(
    log: Log,
    name: str,
    out: Path | None = None,
    options: ReleaseOptions | None = None,
    text: CardText | None = None,
    progress: Progress = silent,
    *,
    dry_run: bool = False,
    publish_history: bool = False,
    allow_secrets: Sequence[str] = (),
    secrecy: Secrecy | None = None,
) -> Built:
    """Release the chosen runs as they stand into `out`, by default dist/NAME."""
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a release: use letters, digits, '.', '_' and '-'")
    options = _checked(options or ReleaseOptions())
    out = out or Path(stages.DIST) / name
    reader = log.reader()
    if earlier := reader.slot(None, "release", name):
        return _finish(log, reader.read(earlier).data, out, dry_run=dry_run)
    staging.check_free(out)
    refuse_inside_release(out)
    if not dry_run:
        log.write(lambda tx: None)  # a key that may not sign, or a read-only store, fails early
    progress("reading the log", 0, None)
    draft = Draft(
        log, options, publish_history=publish_history, allow_secrets=allow_secrets, secrecy=secrecy
    )
    text = _public(text or CardText())
    for run, why in draft.held_back.items():
        _log.warning("run %r %s", run, why)
    for warning in draft.warnings:
        _log.warning("%s", warning)
    if dry_run:
        draft.aggregate()
        manifest = _manifest(name, draft)
        figures = with_cautions(draft.evidence, manifest.figures)
        return Built(out, manifest, "", figures, disclosure(draft.public, draft.start))
    progress("writing tables", 0, None)
    return _release(log, draft, name, text, out)


def _public(text: CardText) -> CardText:
    """The card's prose comes from the study file, and not through the log."""
    secrets = SecretFilter()
    clean: CardText = secrets(text)
    for what in secrets.removed():
        _log.warning("removed from the card: %s", what)
    return clean


def _release(log: Log, draft: Draft, name: str, text: CardText, out: Path) -> Built:
    target, stage, announced = out.resolve(), None, False
    try:
        stage = stages.new_stage(log, target)
        with parquet.writing(draft.projection, stage) as counted:
            draft.aggregate()
            figures = with_cautions(draft.evidence, draft.figures)
            counted()
            manifest = _manifest(name, draft)
            _write_documents(stage, log, draft, manifest, text)
            staging.sync(stage)  # what there is, while the last tables are written
        released = release_event(manifest, _sign(stage, log, manifest, text))
        staging.sync(stage)
        staging.check_free(out)
        announced = True
        log.write(lambda tx: draft.announce(tx, released))
    except BaseException as error:
        # Once the event may be in the log, the stage is the only copy of the release.
        if stage and (not announced or isinstance(error, ConflictError)):
            stages.drop_stage(log, stage)
        if isinstance(error, OSError):
            cause = error.strerror or error
            raise StoreError(f"cannot write {out}: {cause}. No release was made.") from error
        raise
    forks.remember(manifest.origin, released)
    staging.unveil(log, stage, target)
    return Built(out, manifest, released.sha256, figures)


def _checked(options: ReleaseOptions) -> ReleaseOptions:
    pairs = {(pair.run, pair.baseline): pair for pair in options.compare}
    for run, baseline in pairs:
        if run == baseline:
            raise InputError(f"run {run!r} cannot be its own baseline")
    return ReleaseOptions(options.runs, list(pairs.values()), sorted(set(options.whole)))


def _finish(log: Log, released: Released, out: Path, *, dry_run: bool) -> Built:
    """Give its folder to a release that was stopped between its event and its rename."""
    target = out.resolve()
    stage = None if dry_run else staging.find_stage(target, released.sha256)
    if stage is None:
        raise ConflictError(
            f"there is a release named {released.name!r} already, and a name is used once. "
            "Choose another."
        )
    staging.check_free(out)
    forks.remember(log.origin, released)
    staging.unveil(log, stage, target)
    return _as_built(out, released)


def made_already(log: Log, name: str, out: Path | None, options: ReleaseOptions) -> Built | None:
    """The release of this name, if it is in its folder and a new one would say the same."""
    reader, out = log.reader(), out or Path(stages.DIST) / name
    entry, path = reader.slot(None, "release", name), out / layout.MANIFEST
    if entry is None or entry.position != log.checkpoint().size - 1 or not path.is_file():
        return None
    released = reader.read(entry).data
    built = _as_built(out, released) if staging.digest(path) == released.sha256 else None
    return built if built and built.manifest.options == _checked(options) else None


def _as_built(out: Path, released: Released) -> Built:
    manifest = msgspec.json.decode((out / layout.MANIFEST).read_bytes(), type=Manifest)
    public = read_checked(provenance.read_events(out), released.size, bytes.fromhex(released.root))
    evidence = Evidence(with_stand_ins(public.as_format(manifest.format)), manifest.options)
    return Built(out, manifest, released.sha256, with_cautions(evidence, manifest.figures))


def _manifest(name: str, draft: Draft) -> Manifest:
    public, head = draft.public, draft.head
    return Manifest(
        format=layout.FORMAT,
        name=name,
        origin=head.origin,
        created=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        generator=f"evalledger {__version__}",
        checkpoint=TreeHead(head.size, head.root.hex()),
        previous=inventory.previous(public),
        options=draft.evidence.options,
        reducers=draft.reducers,
        card=CARD_VERSION,
        files={},
        tables=draft.projection.tables,
        runs=inventory.runs(draft.evidence, draft.aggregated),
        sources=inventory.sources(public),
        gates=draft.gates,
        erased=inventory.erased(public),
        left_out=draft.left_out,
        figures=draft.figures,
    )


def _write_documents(
    stage: Path, log: Log, draft: Draft, manifest: Manifest, text: CardText
) -> None:
    """And the published log."""
    evidence, signer = draft.evidence, log.signer
    provenance.write_events(draft.segments, stage)
    # The card is checked against release.json as it reads back, so it is rendered from that.
    stored = msgspec.json.decode(msgspec.json.encode(manifest), type=Manifest)
    files = {
        layout.CHECKPOINT: Note.sign(draft.head.text(), signer).encode(),
        layout.CARD: render_card(stored, text, evidence, signer.public.vkey).encode(),
        "report.html": render_report(
            stored, text, evidence, with_cautions(evidence, stored.figures), signer.public.vkey
        ).encode(),
    }
    files |= {path: content for path, (_, content) in carried_files(evidence).items()}
    for path, content in files.items():
        (stage / path).parent.mkdir(exist_ok=True)
        (stage / path).write_bytes(content)


def _sign(stage: Path, log: Log, manifest: Manifest, text: CardText) -> str:
    """Fill `manifest.files`, write release.json, and give its digest."""
    manifest.files = staging.listing(stage, {})
    (stage / "croissant.json").write_bytes(render_croissant(manifest, text))
    manifest.files = staging.listing(stage, manifest.files)

    raw = msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n"
    digest = sha256(raw).hexdigest()
    facts = {"name": manifest.name, "origin": manifest.origin}
    statement = dsse.Statement(layout.MANIFEST, digest, layout.RELEASE_PREDICATE, facts)
    (stage / layout.GITATTRIBUTES).write_bytes(layout.KEEP_LINE_ENDS)
    (stage / layout.MANIFEST).write_bytes(raw)
    (stage / layout.SIGNATURE).write_bytes(dsse.seal(statement, log.signer))
    return digest
