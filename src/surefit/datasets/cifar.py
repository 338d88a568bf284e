"""CIFAR's binary batches: records of one or two label bytes, then three colour planes."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from surefit.datasets.files import (
    COPY_AGAIN,
    HEAD_BYTES,
    PICKLE,
    PathLike,
    describe,
    existing_file,
)
from surefit.runtime.errors import InputError
from surefit.runtime.memory import require_memory

USE_BINARY = (
    "Pickles can run code, so they are never loaded. "
    "Use CIFAR's binary version, such as cifar-10-binary.tar.gz, unpacked."
)

_PIXEL_BYTES = 3 * 32 * 32
# The number of classes of each label byte.
_FORMATS = {"CIFAR-10": (10,), "CIFAR-100": (20, 100)}


def read_cifar(
    path: PathLike | Iterable[PathLike], *, n_classes: int = 10
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Read one CIFAR binary batch, or several in the order given, as images and labels.

    The files have no header, so `n_classes` says what they hold: 10 for CIFAR-10, and 100 or 20
    for CIFAR-100's fine or coarse labels. Shapes: images (n, 32, 32, 3), labels (n,).
    """
    if n_classes not in (10, 20, 100):
        raise InputError(
            f"n_classes={n_classes!r} is not a CIFAR format. Give 10 for CIFAR-10, "
            "or 100 or 20 for CIFAR-100's fine or coarse labels."
        )
    name = "CIFAR-10" if n_classes == 10 else "CIFAR-100"
    paths = [path] if isinstance(path, str | os.PathLike) else path
    files = [existing_file(each) for each in paths]
    if not files:
        raise InputError("The list of CIFAR batches is empty. Give at least one .bin file.")
    counts = [_count_records(file, name) for file in files]
    require_memory(
        (sum(counts) + max(counts)) * _PIXEL_BYTES,
        purpose=f"The {sum(counts):,} images of {', '.join(map(str, files))}",
        remedy="Read fewer or smaller batches at a time.",
    )

    images = np.empty((sum(counts), 32, 32, 3), np.uint8)
    labels = np.empty(sum(counts), np.int64)
    start = 0
    for file, count in zip(files, counts, strict=True):
        records = np.fromfile(file, np.uint8).reshape(count, -1)
        _check_labels(records[:, :-_PIXEL_BYTES], file, name)
        planes = records[:, -_PIXEL_BYTES:].reshape(count, 3, 32, 32)
        # A plane at a time: NumPy copies slowly when the innermost axis has only three items.
        for colour in range(3):
            images[start : start + count, :, :, colour] = planes[:, colour]
        labels[start : start + count] = records[:, _FORMATS[name].index(n_classes)]
        start += count
    return images, labels


def _count_records(file: Path, name: str) -> int:
    with file.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
    if describe(head) == PICKLE:
        raise InputError(f"{file} is {PICKLE}, as in CIFAR's Python version. {USE_BINARY}")
    if not head or head[0] >= _FORMATS["CIFAR-100"][0]:
        raise InputError(
            f"{file} is not a {name} binary batch: expected a label byte and pixels, found "
            f"{describe(head)}. Give a .bin file from CIFAR's binary version, unpacked."
        )
    size = file.stat().st_size
    record = len(_FORMATS[name]) + _PIXEL_BYTES
    count, rest = divmod(size, record)
    if rest:
        remedy = COPY_AGAIN
        for other, classes in _FORMATS.items():
            if size % (len(classes) + _PIXEL_BYTES) == 0:
                remedy = f"Its size fits {other}: for that, give n_classes={classes[-1]}."
        raise InputError(
            f"{file} is truncated, or not a {name} batch: expected whole records of {record:,} "
            f"bytes, found {count:,} and {rest:,} bytes more. {remedy}"
        )
    return count


def _check_labels(labels: NDArray[np.uint8], file: Path, name: str) -> None:
    rows, columns = np.nonzero(labels >= _FORMATS[name])
    if len(rows):
        raise InputError(
            f"{file} is damaged, or not a {name} batch: expected labels below "
            f"{_FORMATS[name][columns[0]]}, found {labels[rows[0], columns[0]]} in record "
            f"{rows[0] + 1:,}. Check n_classes, or copy the file again."
        )
