"""Refusal of work that would not fit in memory."""

from surefit.runtime.errors import InputError

MAX_WORKING_BYTES = 8 * 2**30


def require_memory(size: float, *, purpose: str, remedy: str) -> None:
    """Raise before `size` bytes are spent, if that is past the stated limit."""
    if size > MAX_WORKING_BYTES:
        raise InputError(
            f"{purpose} would need about {size / 2**30:.3g} GiB of memory, and the limit is "
            f"{MAX_WORKING_BYTES / 2**30:.0f} GiB. {remedy}"
        )
