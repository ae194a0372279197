"""One file that a user gave us, wherever it lies and however it is compressed."""

import hashlib
import io
import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, BinaryIO

from ledger.errors import InputError
from ledger.producers.files import encodings, limits, streams
from ledger.producers.files.expansion import Expansion
from ledger.producers.files.notices import Notices
from ledger.progress import Progress

HEAD_BYTES = 1 << 16
_COMPRESSED_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


@dataclass
class Reading:
    """What the files of one command share. The first three are the options of `record`."""

    encoding: str | None = None
    keys: str | None = None
    mapping: Mapping[str, str] = field(default_factory=dict)
    # Normalised column names that the caller understands. They help to find a table's header.
    known_columns: frozenset[str] = frozenset()
    notices: Notices = field(default_factory=Notices)
    # Told a file's name, the bytes read so far and its size.
    progress: Progress | None = None
    resources: ExitStack = field(default_factory=ExitStack)


@dataclass(eq=False)
class InputFile:
    name: str
    # From the parent of the path that the user named, without any compression suffix.
    path: PurePosixPath
    # Named by the user, as opposed to found in a folder or an archive.
    named: bool
    size: int
    reading: Reading
    stored: Callable[[], Iterator[bytes]]
    location: Path | None = None
    # The archive that holds this file.
    container: "InputFile | None" = None
    # Where a downloaded file came from.
    uri: str | None = None
    revision: str | None = None

    def __post_init__(self) -> None:
        self.stored_name = self.path.name
        if self.path.suffix.lower() in _COMPRESSED_SUFFIXES:
            self.path = self.path.with_suffix("")

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def warn(self, message: str, place: str | None = None) -> None:
        self.reading.notices.add(message, place or self.name)

    def muted(self) -> "InputFile":
        """The same file for a look ahead, whose warnings will come again with the real reading."""
        return replace(self, reading=replace(self.reading, notices=Notices()))

    @cached_property
    def sha256(self) -> str:
        """The digest of the file as stored, which is what `sha256sum` prints."""
        digest = hashlib.sha256()
        for chunk in self.stored():
            digest.update(chunk)
        return digest.hexdigest()

    @cached_property
    def start(self) -> bytes:
        """The first bytes of the decompressed content."""
        with self.open() as stream:
            start = stream.read(HEAD_BYTES)
        if start.startswith(_LFS_POINTER):
            raise InputError(
                f"{self.name}: this is a Git LFS pointer, not the data. Fetch it with git lfs pull."
            )
        return start

    @cached_property
    def head(self) -> str:
        """The start as text, good enough to recognise a format by. Empty if it cannot be read."""
        with suppress(InputError, UnicodeError):
            encoding = self.reading.encoding or self._detected
            return self.start.decode(encoding, errors="replace").removeprefix("\ufeff")
        return ""

    def chunks(self) -> Iterator[bytes]:
        """The decompressed content. Compression is told by its first bytes, not by a suffix."""
        stored = self._tracked()
        first = next(stored, b"")
        chunks: Iterator[bytes] = itertools.chain([first], stored)
        if first.startswith(streams.GZIP_MAGIC):
            chunks = streams.gunzip(chunks, self.name)
        elif first.startswith(streams.ZSTD_MAGIC):
            chunks = streams.unzstd(chunks, self.name)
        else:
            return chunks
        return streams.bounded(chunks, limits.expansion_limit(self.stored_size), self.name)

    @property
    def stored_size(self) -> int:
        """The size of what the user has: the archive, where it came in one."""
        return (self.container or self).size

    @property
    def content_size(self) -> int:
        """The decompressed size. Finding it refuses a cut or endless stream before any parsing."""
        if isinstance(self._measured, InputError):
            raise self._measured
        return self._measured

    @cached_property
    def _measured(self) -> int | InputError:
        """A refusal is kept too, since each importer asks, and a file must count only once."""
        try:
            if not self._is_compressed:
                return self.size
            return (self.container or self)._decompressed.add_text(self.chunks())
        except InputError as error:
            return error

    @cached_property
    def _decompressed(self) -> Expansion:
        """The compressed files in an archive share its limits."""
        return Expansion(self.name, self.size)

    @property
    def _is_compressed(self) -> bool:
        return next(self.stored(), b"").startswith((streams.GZIP_MAGIC, streams.ZSTD_MAGIC))

    def open(self) -> BinaryIO:
        return streams.as_stream(self.chunks())

    def open_seekable(self) -> IO[bytes]:
        """The content for formats that are read from their end. It closes with the command."""
        if self.location and not self._is_compressed:
            return self.reading.resources.enter_context(self.location.open("rb"))
        return self.reading.resources.enter_context(spool(self.chunks(), self.reading).open("rb"))

    def utf8_chunks(self) -> Iterator[bytes]:
        """The content as valid UTF-8 without a byte-order mark."""
        return encodings.to_utf8(self.chunks(), self.encoding(), self.name)

    def encoding(self) -> str:
        """The encoding that the user names, or else the detected one, reported unless UTF-8."""
        if self.reading.encoding:
            return self.reading.encoding
        if self._detected != "utf-8":
            name = encodings.usual_name(self._detected)
            self.warn(f"not UTF-8; read as {name}, a guess that --encoding overrides")
        return self._detected

    def open_text(self) -> IO[str]:
        """The content as text, with line ends as they are."""
        stream = streams.as_stream(self.utf8_chunks())
        return io.TextIOWrapper(stream, encoding="utf-8", newline="")

    @cached_property
    def _detected(self) -> str:
        return encodings.detect(self.chunks())

    def _tracked(self) -> Iterator[bytes]:
        done = 0
        for chunk in self.stored():
            done += len(chunk)
            if self.reading.progress:
                self.reading.progress(self.name, done, self.size)
            yield chunk


def spool(chunks: Iterator[bytes], reading: Reading) -> Path:
    """Keep a stream in a temporary file until the command ends, so that it can be read again."""
    import tempfile

    try:
        path = Path(reading.resources.enter_context(tempfile.TemporaryDirectory())) / "input"
        with path.open("wb") as copy:
            copy.writelines(chunks)
    except OSError as error:
        raise InputError(
            f"cannot keep a temporary copy of the input: {error.strerror}. "
            "Free some space, or set TMPDIR to a folder that has some."
        ) from error
    return path
