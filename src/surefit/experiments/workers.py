"""Processes for runs that are not timed, and Ctrl-C for the runs that stay in this one."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from types import FrameType
from typing import Any, TypeVar

from threadpoolctl import threadpool_info

Result = TypeVar("Result")


class Workers:
    """As many as BLAS has threads, so that the usual limits hold. They start when first needed."""

    def __init__(self, count: int | None = None) -> None:
        threads = (each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")
        self._count = count or min(threads, default=os.cpu_count() or 1)
        self._pool: ProcessPoolExecutor | None = None

    def results(
        self, jobs: Sequence[Callable[[], Result]], *, alone: bool
    ) -> Iterator[tuple[int, Result]]:
        """Each job's place and result, as they finish. `alone` runs them here, one at a time."""
        if alone or self._count == 1 or len(jobs) < 2:
            for index, job in enumerate(jobs):
                # A fit would catch Ctrl-C and return early, and that result must not be kept.
                with _at_ctrl_c(_interrupt):
                    result = job()
                yield index, result
            return
        if self._pool is None:
            context = multiprocessing.get_context("spawn")
            self._lifeline = context.Pipe(duplex=False)
            self._pool = ProcessPoolExecutor(self._count, context, _serve, (self._lifeline[0],))
        with _at_ctrl_c(signal.SIG_IGN):  # New workers inherit this, and leave Ctrl-C to us.
            places = {self._pool.submit(job): index for index, job in enumerate(jobs)}
        for future in as_completed(places):
            yield places[future], future.result()

    def close(self) -> None:
        """Ends the workers at once, whatever they are doing."""
        if self._pool is not None:
            self._lifeline[1].close()
            self._pool.shutdown()
            self._lifeline[0].close()
            self._pool = None


def _serve(lifeline: Connection) -> None:
    def leave_with_parent() -> None:
        # The pipe also closes if the parent is killed, so no worker is left behind.
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt


@contextmanager
def _at_ctrl_c(handler: Any) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
