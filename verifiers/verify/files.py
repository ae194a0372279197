"""Check 2: every listed file matches, and there is no other."""

import os
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from hashlib import file_digest, sha256
from pathlib import Path

from ledger.errors import VerificationError
from ledger.log import segments
from ledger.log.segments import Segment
from ledger.schemas import release as layout
from ledger.schemas.release import FileEntry

_UNLISTED = (layout.MANIFEST, layout.SIGNATURE, layout.ATTESTATIONS, ".gitattributes")
_TOOL_FOLDERS = (".git", ".cache")
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", ".directory", "__MACOSX")
# The last bytes of a Parquet file, plain or encrypted, and of an Arrow file. Readers start there.
_TABLE_ENDINGS = (b"PAR1", b"PARE", b"ARROW1")
# The Hub shows the first as results. `datasets` lets the others override the card's `configs`.
_ACTED_ON = {
    ".eval_results": "show results that the log does not give",
    ".huggingface.yaml": "change how the tables load",
    "dataset_infos.json": "change how the tables load",
}
_LFS_POINTER = b"version https://git-lfs"
_SEGMENT = re.compile(re.escape(layout.EVENTS) + r"/([0-9]{12})\.jsonl\.zst")
_MOST_BYTES = 2 * segments.MAX_BYTES


def is_unlisted(name: str) -> bool:
    """Whether a path may be in a release's folder without being in its inventory."""
    parts = name.split("/")
    litter = any(part in _LITTER or part.startswith("._") for part in parts)
    return litter or parts[0] in _UNLISTED + _TOOL_FOLDERS


def check_files(folder: Path, files: Mapping[str, FileEntry]) -> None:
    for name in files:
        parts = name.split("/")
        if {"", ".", ".."} & set(parts) or not name.isprintable() or re.search(r"[\\:]", name):
            raise VerificationError(f"the inventory lists {name!r}, a path that leaves the folder")
        if parts[0] in _UNLISTED:
            raise VerificationError(f"the inventory lists {name}, which it cannot cover")
        if effect := _ACTED_ON.get(parts[0].lower()):
            raise VerificationError(f"{name} is no part of a release, and would {effect}")
    present = set(_walk(folder, ""))
    for name in sorted(files.keys() - present):
        raise VerificationError(f"{name} is missing")
    for name in sorted(present - files.keys()):
        raise VerificationError(f"{name} is an extra file: release.json does not list it")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(partial(_check_file, folder), files, files.values()))


def _walk(folder: Path, prefix: str) -> Iterator[str]:
    with os.scandir(folder) as children:
        for child in list(children):
            name = prefix + child.name
            if name in (*_TOOL_FOLDERS, layout.ATTESTATIONS) and child.is_dir():
                continue
            if child.is_dir(follow_symlinks=False):
                yield from _walk(Path(child), f"{name}/")
            elif child.is_dir():
                raise VerificationError(f"{name} is a link to a folder")
            elif not is_unlisted(name):
                yield name
            elif child.is_file() and _is_table(Path(child)):
                raise VerificationError(
                    f"{name} is an extra file: it is named like one that is ignored, but it is a "
                    "table, whose rows a reader of this folder could take for the release's"
                )


def _is_table(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - max(map(len, _TABLE_ENDINGS))))
        return file.read().endswith(_TABLE_ENDINGS)


def _check_file(folder: Path, name: str, listed: FileEntry) -> None:
    size = _size(folder, name)
    with (folder / name).open("rb") as file:
        if size == listed.bytes and file_digest(file, "sha256").hexdigest() == listed.sha256:
            return
        file.seek(0)
        _refuse_pointer(name, file.read(len(_LFS_POINTER)))
    if size != listed.bytes:
        raise VerificationError(
            f"{name} was changed: it has {size:,} bytes, and release.json lists {listed.bytes:,}"
        )
    raise VerificationError(f"{name} was changed: its SHA-256 is not the one in release.json")


def _size(folder: Path, name: str) -> int:
    """Following links, as the Hugging Face cache has them; but never into a device or a pipe."""
    path = folder / name
    if not path.exists():
        raise VerificationError(f"{name} is missing")
    if not path.is_file():
        raise VerificationError(f"{name} is not a regular file")
    return path.stat().st_size


def _refuse_pointer(name: str, content: bytes) -> None:
    if content.startswith(_LFS_POINTER):
        raise VerificationError(
            f"{name} is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`."
        )


def read_small(folder: Path, name: str) -> bytes:
    if _size(folder, name) > _MOST_BYTES:
        raise VerificationError(f"{name} is larger than {_MOST_BYTES // 2**20} MiB")
    content = (folder / name).read_bytes()
    _refuse_pointer(name, content)
    return content


def read_listed(folder: Path, files: Mapping[str, FileEntry], name: str) -> bytes:
    """A file's content, hashed as it is read, so that what is used is what was signed."""
    if name not in files:
        raise VerificationError(f"{name} is missing from the inventory")
    content = read_small(folder, name)
    if sha256(content).hexdigest() != files[name].sha256:
        raise VerificationError(f"{name} was changed while it was being read")
    return content


def event_segments(folder: Path, files: Mapping[str, FileEntry]) -> list[Segment]:
    found = []
    for name in sorted(name for name in files if name.startswith(f"{layout.EVENTS}/")):
        if not (match := _SEGMENT.fullmatch(name)):
            raise VerificationError(f"{name} is not named as a segment of the log is")
        fetch = partial(read_listed, folder, {name: files[name]}, name)
        found.append(Segment(int(match[1]), name, fetch, sha256=files[name].sha256))
    return found
