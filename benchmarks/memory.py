"""Peak resident memory of this process, native allocations included. Linux only."""

import ctypes
import gc
import threading
from pathlib import Path


class PeakMemory:
    """Measures growth from the moment it is made."""

    def __init__(self) -> None:
        gc.collect()
        try:
            # Pages that an earlier run freed would otherwise be reused, and never counted.
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
            self._start: int | None = status_bytes("VmRSS")
        except (AttributeError, OSError):
            self._start = None

    def growth(self) -> int | None:
        """In bytes, or None where the system cannot tell."""
        return None if self._start is None else max(status_bytes("VmHWM") - self._start, 0)


class OwnMemory:
    """The peak of what is resident and not backed by a file, sampled every 5 ms."""

    def __enter__(self) -> "OwnMemory":
        self.peak, self._done = 0, threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()

    def _watch(self) -> None:
        while not self._done.wait(0.005):
            self.peak = max(self.peak, status_bytes("RssAnon"))


def status_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition(f"{field}:")[2].split()[0])
