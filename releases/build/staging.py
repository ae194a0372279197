"""The hidden folder in which a release is written, so that it appears whole or not at all."""

import glob
import os
from concurrent.futures import ThreadPoolExecutor
from hashlib import file_digest
from pathlib import Path

from ledger.errors import ConflictError
from ledger.log.log import Log
from ledger.log.stages import drop_stage
from ledger.schemas.release import MANIFEST, FileEntry


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def check_free(out: Path) -> None:
    if out.is_symlink() or (out.exists() and (not out.is_dir() or any(out.iterdir()))):
        raise ConflictError(f"{out} exists and is not an empty folder. Choose another with --out.")


def _stages(out: Path) -> list[Path]:
    return list(out.parent.glob(f".{glob.escape(out.name)}.staging-*"))


def find_stage(out: Path, sha256: str) -> Path | None:
    """The staged folder of a release that was stopped between its event and its rename."""
    manifests = (stage / MANIFEST for stage in _stages(out))
    return next((m.parent for m in manifests if m.is_file() and digest(m) == sha256), None)


def listing(stage: Path, known: dict[str, FileEntry]) -> dict[str, FileEntry]:
    """Every file of a stage. Those that are `known` are not read again."""
    paths = {
        path.relative_to(stage).as_posix(): path for path in stage.rglob("*") if path.is_file()
    }

    def entry(name: str) -> FileEntry:
        return known.get(name) or FileEntry(digest(paths[name]), paths[name].stat().st_size)

    with ThreadPoolExecutor(2) as pool:
        return dict(zip(sorted(paths), pool.map(entry, sorted(paths)), strict=True))


def sync(stage: Path) -> None:
    """The files must be on disk before the log says that they exist."""
    for path in [*stage.rglob("*"), stage, stage.parent]:
        _fsync(path)


def unveil(log: Log, stage: Path, out: Path) -> None:
    """Give the stage its name, and clear away what earlier, killed attempts left."""
    if out.is_dir():
        out.rmdir()
    stage.rename(out)
    _fsync(out.parent)
    for stale in (stage, *_stages(out)):
        drop_stage(log, stale)


def _fsync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
