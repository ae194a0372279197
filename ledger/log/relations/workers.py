"""The process pool that decodes the segments of a large log."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, TypeVar
from weakref import WeakSet

import pyarrow as pa

from ledger.errors import StoreError

T = TypeVar("T")

MOST_CORES = 4  # each one more costs memory, and a single process loads what they return
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_FOR_WORKERS = ("pyarrow.compute", "pyarrow.json")

_started: "WeakSet[Workers]" = WeakSet()


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(usable, MOST_CORES)


class Workers:
    """Runs tasks in order: in this process, or in a pool that lives as long as this object."""

    def __init__(self, pool: ProcessPoolExecutor | None = None) -> None:
        self._pool = pool
        self._folder = pool and _working_folder()

    @classmethod
    def start(cls) -> "Workers":
        """The pool of this process and its working folder, where it can have one.

        Workers are forked, since any other way runs the caller's script again, and imports from
        a working folder that may be a stranger's release. That is safe on Linux only.
        """
        for workers in _started:
            if workers._folder == _working_folder():
                return workers
        if sys.platform != "linux" or cores() == 1 or multiprocessing.current_process().daemon:
            return cls()
        for name in _FOR_WORKERS:
            import_module(name)
        pa.array([])  # imports pandas, if it is there: once, and not in each worker
        gc.freeze()  # a worker that collected its parent's garbage would close its databases
        try:
            forking = multiprocessing.get_context("fork")
            pool = ProcessPoolExecutor(cores(), forking, _as_worker, (inherited := _open_files(),))
            _widen_pipes(_open_files() - inherited)
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                pool.submit(int).result()  # forks now, while this process is small
        except (OSError, NotImplementedError):  # no semaphores, as in some sandboxes
            return cls()
        finally:
            gc.unfreeze()
        _started.add(workers := cls(pool))
        return workers

    @property
    def pooled(self) -> bool:
        return self._pool is not None

    def stop(self) -> None:
        """Free the memory of the pool. Later tasks run in this process."""
        pool, self._pool = self._pool, None
        _started.discard(self)
        if pool is not None:
            pool.shutdown()

    def submit(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        """Only if it is `pooled`."""
        assert self._pool is not None
        with _reported_if_killed():
            return self._pool.submit(work, *arguments)

    def map(self, work: Callable[..., T], tasks: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """Unlike `Executor.map`, this takes a task only when there is room for it."""
        if self._pool is None:
            yield from (work(*task) for task in tasks)
            return
        waiting: deque[Future[T]] = deque()
        try:
            for task in tasks:
                waiting.append(self.submit(work, *task))
                if len(waiting) > 2 * cores():
                    yield outcome(waiting.popleft())
            while waiting:
                yield outcome(waiting.popleft())
        finally:
            for future in waiting:
                future.cancel()


def outcome(task: Future[T]) -> T:
    with _reported_if_killed():
        return task.result()


@contextmanager
def _reported_if_killed() -> Iterator[None]:
    try:
        yield
    except BrokenProcessPool:
        _started.clear()
        raise StoreError("a worker process was killed, perhaps for lack of memory") from None


def _working_folder() -> tuple[int, int]:
    """Its device and inode. Workers stay in the one where they were forked."""
    status = os.stat("/proc/self/cwd")
    return status.st_dev, status.st_ino


def _open_files() -> set[tuple[int, int, int]]:
    """Each descriptor but the standard three, with the device and inode behind it."""
    found = set()
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            if descriptor > 2:
                status = os.fstat(descriptor)
                found.add((descriptor, status.st_dev, status.st_ino))
    return found


def _widen_pipes(files: set[tuple[int, int, int]]) -> None:
    """Through 64 KB at a time, a worker would wait for its parent twenty times a segment."""
    if sys.platform == "linux":
        import fcntl

        for descriptor, _, _ in files:
            with suppress(OSError):  # no pipe, or more than a user may have
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 2**20)


def _as_worker(inherited: set[tuple[int, int, int]]) -> None:
    """A pipe or connection that the parent closes must not stay open in a worker."""
    with open(os.devnull, "r+b") as nothing:
        for descriptor, _, _ in inherited & _open_files():
            os.dup2(nothing.fileno(), descriptor)
    _reuse_freed_memory()
    os.nice(5)  # they wait for their parent's queries, so it goes first
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _reuse_freed_memory() -> None:
    """glibc would return each segment's buffers to the kernel, and fault them in again."""
    import ctypes

    with suppress(AttributeError, OSError):  # another C library
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 48 * 2**20)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


if sys.platform == "linux":
    os.register_at_fork(after_in_child=_started.clear)
