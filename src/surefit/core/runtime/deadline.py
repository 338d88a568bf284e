"""Long work: its progress on standard error, and its early stop at a time limit or Ctrl-C."""

import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

_interruption: ContextVar[threading.Event | None] = ContextVar("interruption", default=None)

# Takes the share of the work that is done, or None when that is unknown, and a short note.
Report = Callable[[float | None, str], None]


class _Clock:
    """Seconds that stand still while any thread is `stopped`."""

    def __init__(self) -> None:
        self._lock, self._depth = threading.Lock(), 0
        self._state: tuple[float | None, float] = None, 0.0  # When it stopped, and the time lost.

    def __call__(self) -> float:
        since, lost = self._state
        return (time.perf_counter() if since is None else since) - lost

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, step: int) -> None:
        with self._lock:
            self._depth += step
            now = time.perf_counter()
            self._state = now if self._depth else None, now - self()


clock = _Clock()


class Deadline:
    """It expires after `max_time` seconds of the `clock`, or at Ctrl-C inside `interruptible`."""

    def __init__(self, max_time: float | None = None) -> None:
        self._start = clock()
        self._max_time = math.inf if max_time is None else max_time

    @property
    def elapsed(self) -> float:
        return clock() - self._start

    @property
    def remaining(self) -> float:
        """Seconds left; infinite without a limit."""
        return 0.0 if self.interrupted else max(self._max_time - self.elapsed, 0.0)

    @property
    def interrupted(self) -> bool:
        interruption = _interruption.get()
        return interruption is not None and interruption.is_set()

    @property
    def expired(self) -> bool:
        return self.remaining == 0

    @contextmanager
    def paused(self) -> Iterator[None]:
        """What happens inside does not count."""
        before = self.elapsed
        yield
        self._start += self.elapsed - before

    def share(self, fraction: float) -> "Deadline":
        """A deadline that leaves the rest of the remaining time for later stages."""
        return Deadline(fraction * self.remaining)


@contextmanager
def interruptible() -> Iterator[None]:
    """Let the first Ctrl-C expire every deadline inside. A second one raises as usual.

    Nested uses share the outermost one. A program's own signal handler is left in place.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    interruption = threading.Event()

    def stop_soon(number: int, frame: FrameType | None) -> None:
        if interruption.is_set():
            raise KeyboardInterrupt
        interruption.set()

    token = _interruption.set(interruption)
    signal.signal(signal.SIGINT, stop_soon)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _interruption.reset(token)


@contextmanager
def progress(title: str, *, verbose: bool | int) -> Iterator[Report]:
    """Yield a function that reports progress: a bar on a terminal, plain lines elsewhere."""
    if not verbose:
        yield lambda share, note: None
    elif not sys.stderr.isatty():
        yield lambda share, note: print(f"{title}: {note}", file=sys.stderr)
    else:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=16),
            TimeElapsedColumn(),
            TextColumn("{task.fields[note]}", markup=False),
        )
        with Progress(
            *columns,
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            # Bars that overlap would leave each other's stand-in as `sys.stderr`.
            redirect_stderr=threading.current_thread() is threading.main_thread(),
        ) as bar:
            task = bar.add_task(title, total=None, note="")
            yield lambda share, note: bar.update(
                task, total=None if share is None else 1, completed=share or 0, note=note
            )
