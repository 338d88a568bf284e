"""Refusal of work that would not fit in memory."""

from surefit.runtime.errors import Unusable

MAX_WORKING_BYTES = 8 * 2**30


class TooLarge(Unusable):
    """The work would not fit in memory."""


def require_memory(size: float, *, purpose: str, remedy: str) -> None:
    """Raise before `size` bytes are spent, if that is past the stated limit."""
    if size > MAX_WORKING_BYTES:
        raise refusal(size, f"the limit is {MAX_WORKING_BYTES / 2**30:.0f} GiB", purpose, remedy)


def require_machine_memory(size: float, *, purpose: str, remedy: str) -> None:
    """For memory that grows with the rows, whose only limit is the machine."""
    if size > (total := machine_bytes()):
        raise refusal(size, f"this machine has {total / 2**30:.3g} GiB", purpose, remedy)


def machine_bytes() -> int:
    from psutil import virtual_memory

    return int(virtual_memory().total)


def refusal(size: float, limit: str, purpose: str, remedy: str) -> TooLarge:
    return TooLarge(
        f"{purpose} would need about {size / 2**30:.3g} GiB of memory, and {limit}. {remedy}"
    )
