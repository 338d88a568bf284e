"""The IDX format of MNIST: two zero bytes, a type, a rank, the shape, then big-endian values."""

import gzip
import math
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from surefit.datasets.files import COPY_AGAIN, GZIP, HEAD_BYTES, PathLike, describe, existing_file
from surefit.runtime.errors import InputError
from surefit.runtime.memory import require_memory

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MAX_RANK = 32
_MAX_DEFLATE_RATIO = 1032
_BLOCK_BYTES = 2**20


def read_idx(path: PathLike) -> NDArray:
    """Read one IDX file, plain or gzipped, as an array of its own shape and element type."""
    file = existing_file(path)
    size = file.stat().st_size
    with file.open("rb") as stream:
        # Browsers unpack downloads and keep the name, so the suffix proves nothing.
        if not stream.peek().startswith(GZIP):
            return _read_array(stream, file, capacity=size)
        try:
            with gzip.open(stream) as unpacked:
                return _read_array(unpacked, file, capacity=size * _MAX_DEFLATE_RATIO)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(
                f"{file} is a truncated or damaged gzip file ({error}). {COPY_AGAIN}"
            ) from None


def _read_array(stream: BufferedIOBase, file: Path, *, capacity: int) -> NDArray:
    """Read the array from a stream that cannot hold more than `capacity` bytes."""
    dtype, shape = _read_header(stream, file)
    size = math.prod(shape) * dtype.itemsize
    promise = f"its header promises {size:,} bytes of {dtype.name} in the shape {shape}"
    if size > capacity - stream.tell():
        raise InputError(
            f"{file} is truncated or damaged: {promise}, and the whole file has "
            f"{file.stat().st_size:,}. {COPY_AGAIN}"
        )
    # NumPy refuses absurd lengths even beside an empty axis.
    extent = math.prod(max(length, 1) for length in shape) * dtype.itemsize
    require_memory(extent, purpose=f"{file}, of shape {shape},", remedy="Split the file.")

    # The system lends pages as they are written, so a false promise costs only what is there.
    data = np.empty(size, np.uint8)
    filled = 0
    while count := stream.readinto(data[filled : filled + _BLOCK_BYTES].data):
        filled += count
    if filled < size:
        raise InputError(f"{file} is truncated: {promise}, and {filled:,} follow. {COPY_AGAIN}")
    if stream.read(1):  # Reading to the end also makes gzip test its checksum.
        raise InputError(f"{file} is damaged: {promise}, and more follow. {COPY_AGAIN}")
    values = data.view(dtype).reshape(shape)
    return values if dtype.isnative else values.byteswap(inplace=True).view(dtype.newbyteorder("="))


def _read_header(stream: BufferedIOBase, file: Path) -> tuple[np.dtype, tuple[int, ...]]:
    cut_short = f"{file} is truncated: it ends inside the IDX header. {COPY_AGAIN}"
    magic = stream.read(4)
    if len(magic) < 4:
        raise InputError(cut_short)
    rank = magic[3]
    if any(magic[:2]) or magic[2] not in _TYPES or not 0 < rank <= _MAX_RANK:
        raise InputError(
            f"{file} is not an IDX file: expected a start such as 00 00 08 03, found "
            f"{describe(magic + stream.read(HEAD_BYTES))}. "
            "Give a file such as train-images-idx3-ubyte, plain or gzipped."
        )
    lengths = stream.read(4 * rank)
    if len(lengths) < 4 * rank:
        raise InputError(cut_short)
    return np.dtype(_TYPES[magic[2]]), struct.unpack(f">{rank}I", lengths)
