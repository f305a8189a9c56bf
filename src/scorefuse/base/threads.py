"""Runs work that releases the GIL on several threads."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ContextDecorator, ExitStack
from contextvars import ContextVar
from functools import cached_property
from threading import Event, Lock
from typing import Any, TypeVar

from scorefuse.base.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_WAKE_SECONDS = 0.1  # the longest that Ctrl-C goes unseen
_given_up: ContextVar[tuple[Event, ...]] = ContextVar("given_up", default=())  # one for each enclosing map


class _Abandoned(BaseException):
    """Ends a thread's work once nobody waits for it. No handler of ordinary errors may swallow it."""


def checkpoint() -> None:
    """Stop here if this thread works for a map that has failed or been interrupted."""
    if any(event.is_set() for event in _given_up.get()):
        raise _Abandoned


def thread_count(n_jobs: int | None = None) -> int:
    """None and -1 mean every core that this process may use, -2 all but one, and so on."""
    if n_jobs == 0:
        raise InputError("n_jobs cannot be 0: give a number of threads, or -1 for all cores")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is None:
        return cores
    return n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)


def thread_map(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """Map in order. The pool lives for this call only, so it is safe to nest and to fork."""
    work = list(items)

    def checked(item: Item) -> Result:
        checkpoint()
        return function(item)

    if threads <= 1 or len(work) <= 1:
        return [checked(item) for item in work]
    given_up, enclosing = Event(), _given_up.get()
    pool = ThreadPoolExecutor(
        min(threads, len(work)), initializer=_given_up.set, initargs=((*enclosing, given_up),)
    )
    try:
        with serial_algebra:
            return list(map(_awaited, [pool.submit(checked, item) for item in work]))
    finally:
        given_up.set()  # each thread ends at its next checkpoint
        # That may be seconds away inside a kernel or the compiler, so Ctrl-C does not wait for it.
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)


def _awaited(future: Future[Result]) -> Result:
    """Wakes now and then: once Polars is loaded, Ctrl-C no longer breaks a wait."""
    while not future.done():
        wait([future], _WAKE_SECONDS)
    return future.result()


class _SerialAlgebra(ContextDecorator):
    """Holds BLAS to one thread for as long as any thread of ours is inside.

    Its threads would fight ours for the cores, many times over, and make sums depend on their number.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._restore = Lock(), 0, ExitStack()

    @cached_property
    def _libraries(self) -> list[Any]:
        from threadpoolctl import ThreadpoolController

        return list(ThreadpoolController().select(user_api="blas").lib_controllers)

    def __enter__(self) -> None:
        with self._lock:
            # Their own `limit` describes every library first, which shows in a small fit.
            for library in () if self._inside else self._libraries:
                self._restore.callback(library.set_num_threads, library.num_threads)
                library.set_num_threads(1)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._restore.close()


serial_algebra = _SerialAlgebra()
