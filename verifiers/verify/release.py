"""Runs the six checks on a release's folder."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ledger.errors import InputError, UntrustedError, VerificationError
from ledger.log.keys import PublicKey
from ledger.log.relations import Relations
from ledger.log.relations.jobs import meanwhile
from ledger.log.relations.sharing import Shared
from ledger.log.trust import Trust
from ledger.log.writers import Writers
from ledger.progress import Progress, silent
from ledger.releases.carried import carried_files
from ledger.releases.documents.card import check_card
from ledger.releases.metrics import gates
from ledger.releases.metrics.cautions import with_cautions
from ledger.releases.sealing.stand_ins import with_stand_ins
from ledger.schemas.cautions import CautionedFigure
from ledger.schemas.release import CARD, CHECKPOINT, EVENTS, SPLIT, Manifest
from ledger.scoring.evidence import Evidence
from ledger.verifiers.verify import figures, files, history, tables
from ledger.verifiers.verify.seals import check_seals
from ledger.verifiers.verify.signature import open_signed
from ledger.verifiers.verify.verdicts import Recomputed, checking_verdicts

_ONLY_SIGNED = ("report.html", "croissant.json")
_CHECKED_FOLDERS = ("data/", f"{EVENTS}/")


@dataclass(frozen=True)
class Verified:
    """A release that passed every check. `signer` is admitted by its log.

    `unchecked` names what the publisher added to it, which is signed and no more.
    `log` has a stand-in for each sealed run after the events of the `published` one.
    Texts are read from `folder` on demand, so it must stay while `log` is used.
    """

    folder: Path
    manifest: Manifest
    sha256: str
    signer: PublicKey
    trusted: bool
    checkpoint: bytes
    log: Relations
    published: Relations
    writers: Writers
    evidence: Evidence
    verdicts: Recomputed
    follows: str | None
    unchecked: list[str]
    unsealed: list[str]

    @cached_property
    def figures(self) -> list[CautionedFigure]:
        return with_cautions(self.evidence, self.manifest.figures)

    def require_trusted(self) -> None:
        if not self.trusted:
            vkey = self.signer.vkey
            raise UntrustedError(
                f"release {self.manifest.name!r} is intact, but you do not trust its signer. "
                "A key found inside a release proves nothing, so ask the publisher for theirs. "
                f"If it is this one, pass --key '{vkey}', or run: ledger trust add '{vkey}'"
            )


def verify_release(
    folder: Path,
    trust: Trust,
    previous: Path | None = None,
    *,
    untrusted_ok: bool = False,
    graders: Sequence[Path] = (),
    progress: Progress = silent,
) -> Verified:
    """Raises at the first check that fails; for an untrusted signer, only after all have held."""
    with verifying(folder, trust, previous, graders=graders, progress=progress) as verified:
        pass
    if not untrusted_ok:
        verified.require_trusted()
    return verified


@contextmanager
def verifying(
    folder: Path,
    trust: Trust,
    previous: Path | None = None,
    *,
    graders: Sequence[Path] = (),
    progress: Progress = silent,
    shared: Shared | None = None,
) -> Iterator[Verified]:
    """The workers may still be checking cells and verdicts. It is verified once the block ends."""
    progress("checking files", 0, None)
    signed = open_signed(folder, trust.keys)
    files.check_files(folder, signed.outline.files)
    manifest = signed.manifest()
    earlier = None
    if previous is not None:
        try:
            earlier = open_signed(previous, trust.keys)
        except VerificationError as error:
            raise VerificationError(f"the previous release: {error}") from None

    progress("checking events", 0, None)
    log, writers, checkpoint = history.check_log(folder, signed.outline, shared)
    log = log.as_format(manifest.format)
    admitted = [key for key in signed.signers if key in writers.admitted]
    if not admitted:
        raise VerificationError(
            f"release.json is signed by {signed.signers[0].name}, a key that the log "
            + ("has revoked" if signed.signers[0] in writers.revoked else "does not admit")
        )
    history.check_chain(log, manifest)
    if earlier is not None:
        history.check_follows(log, writers, signed.sha256, earlier)

    progress("recomputing verdicts", 0, None)
    trusted = [key for key in admitted if trust.is_publisher(key, manifest.origin)]
    with checking_verdicts(log, graders) as verdicts, ExitStack() as stack:
        unsealed = check_seals(log)
        evidence, unchecked = stack.enter_context(_recomputing(folder, log, manifest, progress))
        yield Verified(
            folder=folder,
            manifest=manifest,
            sha256=signed.sha256,
            signer=(trusted or admitted)[0],
            trusted=bool(trusted),
            checkpoint=checkpoint,
            log=evidence.log,
            published=log,
            writers=writers,
            evidence=evidence,
            verdicts=verdicts(),
            follows=earlier.outline.name if earlier else None,
            unchecked=unchecked,
            unsealed=unsealed,
        )


@contextmanager
def _recomputing(
    folder: Path, published: Relations, manifest: Manifest, progress: Progress
) -> Iterator[tuple[Evidence, list[str]]]:
    """Checks 5 and 6. The list is `Verified.unchecked`."""
    progress("recomputing figures", 0, None)
    try:
        log = with_stand_ins(published)
        tables.check_projections(manifest)
        evidence = Evidence(log, manifest.options)
        with tables.comparing_tables(folder, evidence, manifest) as finish_tables:
            figures.check_inventory(evidence, manifest, figures.check_figures(evidence, manifest))
            standing = gates.evaluate(log)
            figures.same_field("gates", manifest.gates, standing)
            if reason := gates.blocking(standing):
                raise VerificationError(reason)
            progress("recomputing tables", 0, None)
            with meanwhile(finish_tables):
                yield evidence, _check_documents(folder, evidence, manifest)
    except InputError as error:
        raise VerificationError(f"release.json's options do not fit its log: {error}") from None


def _check_documents(folder: Path, evidence: Evidence, manifest: Manifest) -> list[str]:
    carried = carried_files(evidence)
    if SPLIT in manifest.files and SPLIT not in carried:
        raise VerificationError(f"{SPLIT} is there, but the log has no split of these runs")
    for name, (what, content) in carried.items():
        if files.read_listed(folder, manifest.files, name) != content:
            raise VerificationError(f"{name} is not the {what}")
    try:
        card = files.read_listed(folder, manifest.files, CARD).decode()
    except UnicodeDecodeError:
        raise VerificationError(f"{CARD} is not UTF-8") from None
    fields = check_card(card, manifest, evidence)
    known = {CARD, CHECKPOINT, *carried, *_ONLY_SIGNED}
    added = [n for n in manifest.files if n not in known and not n.startswith(_CHECKED_FOLDERS)]
    return [*added, *(f"`{field}` in the front matter of {CARD}" for field in fields)]
