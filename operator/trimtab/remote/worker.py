"""Runs work in a child process, where it cannot take the GIL from the extender."""

import itertools
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeVar

from trimtab.scoring.errors import TrimtabError

log = logging.getLogger(__name__)
_Result = TypeVar("_Result")

LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
NICENESS = 5  # behind the extender, but not starved by it

_numbers = itertools.count()
_iterators: dict[int, Iterator[Any]] = {}  # in the child


class Call(Protocol):
    """Runs work and returns its result: a call of a `Worker`, or `operator.call` for this process."""

    def __call__(self, work: Callable[..., _Result], /, *arguments: Any) -> _Result: ...


class WorkerError(TrimtabError):
    """A worker's process ended before it answered."""


class Worker:
    """One child process, which starts when it is first needed and again after it has ended.

    Calls block, may come from any thread, and run one at a time. What crosses must be picklable.
    Given `idle_s`, the process ends once it has had no work for so long, which gives its memory back.
    """

    def __init__(self, name: str, niceness: int = NICENESS, idle_s: float | None = None) -> None:
        self._name, self._niceness, self._lock = name, niceness, threading.RLock()
        self._pool: ProcessPoolExecutor | None = None
        self._idle_s, self._begun, self._ended = idle_s, 0, 0  # the last two count pieces of work

    def start(self) -> None:
        """Start the process without waiting for it."""
        with self._running():
            pass

    def call(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        with self._running() as pool:
            return pool.submit(work, *arguments).result()

    def call_with_retry(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        """Call work that has no effects, and once more in a new process if the first one ends."""
        try:
            return self.call(work, *arguments)
        except WorkerError as error:
            log.warning("Repeating some work, as %s", error)
            return self.call(work, *arguments)

    def iterate(self, generate: Callable[..., Iterator[_Result]], *arguments: Any) -> Iterator[_Result]:
        """Yield what a generator yields in the child, which works one item ahead."""
        number = next(_numbers)
        with self._running() as pool:
            ahead: Future[list[_Result]] = pool.submit(_first, number, generate, arguments)
            try:
                while found := ahead.result():
                    ahead = pool.submit(_next, number)
                    yield found[0]
            finally:
                with suppress(RuntimeError):  # the process has gone, and the generator with it
                    pool.submit(_drop, number)

    def stop(self) -> None:
        """End the process at once. Calls that are under way raise `WorkerError`."""
        with self._lock:
            pool, self._pool = self._pool, None
        if pool:
            for process in list((pool._processes or {}).values()):  # `kill_workers` needs Python 3.14
                process.kill()
            pool.shutdown(wait=False)

    @contextmanager
    def _running(self) -> Iterator[ProcessPoolExecutor]:
        with self._lock:
            if self._pool is None:
                context = multiprocessing.get_context("spawn")
                self._pool = ProcessPoolExecutor(1, context, _begin, (self._niceness,))
                self._pool.submit(int)  # a pool starts its process with the first task
            pool, self._begun = self._pool, self._begun + 1
        try:
            yield pool
        except BrokenProcessPool:
            with self._lock:
                self._pool = None if self._pool is pool else self._pool
            raise WorkerError(f"the process for {self._name} ended, and will be started again") from None
        finally:
            self._note_end()

    def _note_end(self) -> None:
        with self._lock:
            self._ended += 1
            if self._idle_s is not None and self._ended == self._begun:
                timer = threading.Timer(self._idle_s, self._stop_if_idle, [self._begun])
                timer.daemon = True
                timer.start()

    def _stop_if_idle(self, begun: int) -> None:
        with self._lock:
            if self._begun == begun:
                self.stop()


def _begin(niceness: int) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    os.nice(niceness)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent decides
    logging.basicConfig(level=logging.INFO, format=LOG_FORMAT)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _first(number: int, generate: Callable[..., Iterator[Any]], arguments: tuple[Any, ...]) -> list[Any]:
    _iterators[number] = generate(*arguments)
    return _next(number)


def _next(number: int) -> list[Any]:
    return list(itertools.islice(_iterators[number], 1))


def _drop(number: int) -> None:
    _iterators.pop(number, None)
