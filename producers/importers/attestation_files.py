"""Verifiers' signed attestations. Recording one says nothing of whether to trust it."""

from collections.abc import Sequence

import msgspec

from ledger.errors import InputError, VerificationError
from ledger.log.attestations import MOST_BYTES, open_attestation
from ledger.log.dsse import UnknownSignerError
from ledger.log.trust import load_trust
from ledger.producers.files.input_file import InputFile
from ledger.producers.ingest.batches import AttestationFile, Attestations
from ledger.schemas.custody import Attested


def claim(files: Sequence[InputFile]) -> list[InputFile]:
    return [
        file
        for file in files
        if file.suffix in (".dsse", ".checkpoint")
        or (file.head.startswith("{") and '"payloadType"' in file.head and '"sig"' in file.head)
    ]


def read(files: list[InputFile]) -> Attestations:
    envelopes = [file for file in files if file.suffix != ".checkpoint"]
    if not envelopes:
        raise InputError(
            f"{files[0].name}: a co-signed checkpoint is not recorded. Keep it in the release's "
            "attestations/ folder, and record the .dsse file that came with it."
        )
    return Attestations(list(map(_read, envelopes)))


def _read(file: InputFile) -> AttestationFile:
    with file.open() as stream:
        raw = stream.read(MOST_BYTES)
    try:
        signed = open_attestation(raw, file.name, load_trust().keys)
    except UnknownSignerError:
        raise InputError(
            f"{file.name}: the envelope does not name its signer, and no key that you trust "
            "made it. Add its verifier's key with `ledger trust add`."
        ) from None
    except VerificationError as error:
        raise InputError(f"{file.name}: {error}. Ask its verifier for another copy.") from None
    said, envelope = signed.attestation, msgspec.json.decode(raw)
    # The keyid is not signed. With it, readers who lack the key can check the envelope too.
    envelope["signatures"][0]["keyid"] = signed.signer.vkey
    subject = ", ".join(run.name for run in said.runs) or said.release
    return AttestationFile(
        file,
        Attested(envelope),
        signed.release_sha256,
        release=f"{said.release} of {said.origin}",
        summary=f"{signed.signer.name} {said.method} {subject}: {said.result}",
    )
