"""Verifies the two releases of a diff, and does once what they have in common."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from ledger.errors import LedgerError
from ledger.log.relations import reading
from ledger.log.relations.jobs import meanwhile
from ledger.log.relations.sharing import Shared
from ledger.log.relations.workers import Workers
from ledger.log.trust import Trust
from ledger.progress import Progress, silent
from ledger.remote import local_path
from ledger.schemas.release import EVENTS
from ledger.verifiers.verify.release import Verified, verifying

_TOGETHER_BYTES = 128 * 2**20  # of compressed events; larger logs are checked in turn


@contextmanager
def verifying_both(
    before: str | Path, after: str | Path, trust: Trust, progress: Progress
) -> Iterator[tuple[Verified, Verified]]:
    """As `verifying`. The first's fault is told before the second's, and both before the block's.

    So is an untrusted signer, because exit code 3 promises that both are intact.
    """
    with ExitStack() as stack:
        folders = [stack.enter_context(local_path(each, progress)) for each in (before, after)]
        sizes = list(map(_event_bytes, folders))
        shared, together = None, False
        if max(sizes) >= reading.LARGE_BYTES:
            workers = Workers.start()  # before any thread
            together = workers.pooled and sum(sizes) <= _TOGETHER_BYTES
            shared = Shared(len(folders), workers, together=together)
        check = partial(verifying, trust=trust, shared=shared)
        first = _Check(before, check(folders[0], progress=progress))
        second = _Check(after, check(folders[1], progress=silent if together else progress))
        stack.callback(first.abandon)
        stack.callback(second.abandon)
        later: Callable[[], Verified] = second.whole
        if together:
            later = stack.enter_context(ThreadPoolExecutor(1)).submit(second.begin).result
        old = first.begin() if together else first.whole()
        with meanwhile(first.finish):
            new = later()
            if shared:
                shared.go_on_alone()
            with meanwhile(second.finish):
                for name, verified in ((before, old), (after, new)):
                    with _naming(name):
                        verified.require_trusted()
                yield old, new


class _Check:
    """Of one release, which its errors name."""

    def __init__(self, name: str | Path, check: AbstractContextManager[Verified]) -> None:
        self._name, self._check, self._rest = name, check, ExitStack()

    def begin(self) -> Verified:
        with _naming(self._name):
            return self._rest.enter_context(self._check)

    def finish(self) -> None:
        with _naming(self._name):
            self._rest.close()

    def whole(self) -> Verified:
        with meanwhile(self.finish):
            return self.begin()

    def abandon(self) -> None:
        """If it is not finished by now, another error is on its way."""
        with suppress(LedgerError):
            self.finish()


def _event_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob(f"{EVENTS}/*") if path.is_file())


@contextmanager
def _naming(release: str | Path) -> Iterator[None]:
    try:
        yield
    except LedgerError as error:
        error.args = (f"{release}: {error}",)
        raise
