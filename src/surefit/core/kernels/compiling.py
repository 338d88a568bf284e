"""Compiling kernels, and keeping them on disk.

numba's own cache watches only a kernel's own file, loads from folders that anyone can write, and
raises where it can write to none. So each compiled kernel gets a file whose name follows from all
that went into it.
"""

import hashlib
import inspect
import logging
import os
import pickle
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.core.sigutils import normalize_signature
from numba.misc.appdirs import user_cache_dir

from surefit.core.runtime.deadline import clock
from surefit.core.runtime.warning_filters import in_turn

_UNREADABLE = OSError, EOFError, pickle.UnpicklingError
_TOOLS = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__

# The cache tells their versions apart, so a name is enough for what they define.
_LIBRARIES = {*sys.stdlib_module_names, "llvmlite", "numba", "numpy"}


def compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator like `numba.njit`. Its kernels release the GIL, and divide as NumPy does.

    The time that they take to compile counts against no deadline.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = numba.njit(nogil=True, error_model="numpy", **options)(function)
        if not numba.config.DISABLE_JIT:
            kernel._cache = _Cache(kernel)
            kernel.compile = clock.stopped()(in_turn()(kernel.compile))
        return kernel

    return decorate


kernel = compiler()
inlined = compiler(forceinline=True)


@cache
def _announce() -> None:
    logging.getLogger("surefit").warning(
        "surefit is compiling its kernels for this machine. That takes some seconds, only once."
    )


class _Cache(NullCache):
    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._name(signature, context.codegen())
        for folder in self._folders():
            with suppress(*_UNREADABLE), (folder / name).open("rb") as file:
                if _is_private(folder.lstat()) and _is_private(os.fstat(file.fileno())):
                    return CompileResult._rebuild(context, *pickle.load(file))
        _announce()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # Addresses that hold in this process only.
            return
        name, content = self._name(signature, result.codegen), dumps(result._reduce())
        for folder in self._folders():
            with suppress(OSError):
                folder.mkdir(0o755, parents=True, exist_ok=True)
                if _is_private(folder.lstat()):
                    _write(folder / name, content)
                    return

    def _name(self, signature: Any, codegen: Any) -> str:
        kinds, _ = normalize_signature(signature)
        # The name of a named tuple's type leaves out its fields.
        arguments = [(str(kind), getattr(kind, "fields", None)) for kind in kinds]
        machine = _TOOLS, codegen.magic_tuple(), numba.config.BOUNDSCHECK
        return f"{self._kernel.__name__}-{fingerprint((self._kernel, arguments, machine))[:32]}.nbc"

    def _folders(self) -> Iterator[Path]:
        """In order of preference."""
        if numba.config.CACHE_DIR:
            yield Path(numba.config.CACHE_DIR, "surefit")
        else:
            yield Path(inspect.getfile(self._kernel.py_func)).with_name("__pycache__")
        if (in_home := Path(user_cache_dir("surefit", False))).is_absolute():  # Not a bare "~".
            yield in_home
        with suppress(OSError):
            yield Path(tempfile.gettempdir(), f"surefit-{_user()}")


def _user() -> int:
    return 0 if sys.platform == "win32" else os.geteuid()


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user and root can write there. Windows' modes do not tell."""
    is_shared = stat.S_ISLNK(status.st_mode) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return sys.platform == "win32" or (status.st_uid in (0, _user()) and not is_shared)


def _write(path: Path, content: bytes) -> None:
    """Whole or not at all, since other processes may be reading."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(content)
        draft.chmod(0o644)  # An image is often built by root, and run by another user.
        draft.replace(path)


def fingerprint(value: Any) -> str:
    """A digest of all that numba builds into a kernel: its code, its callees', and their constants.

    It reads the objects in memory, not their files, which may have changed since their import.
    """
    return hashlib.sha256(ascii(list(_parts(value, {}))).encode()).hexdigest()


def _parts(value: Any, seen: dict[int, int]) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        yield len(value), getattr(value, "_fields", None)
        for item in value:
            yield from _parts(item, seen)
    elif isinstance(value, dict):
        yield from _parts(sorted(value.items()), seen)
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames
        yield from _parts(value.co_consts, seen)
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif not (callable(value) and hasattr(value, "__qualname__")):
        yield value
    elif id(value) in seen:
        yield seen[id(value)]
    else:
        seen[id(value)] = len(seen)
        yield (module := getattr(value, "__module__", None) or "builtins"), value.__qualname__
        if not _is_library(module):
            yield from _parts(_definition(value), seen)


def _definition(value: Any) -> Any:
    if isinstance(value, type):
        members = [each for each in vars(value).values() if isinstance(each, FunctionType | type)]
        return members, getattr(value, "_fields", None), getattr(value, "_field_defaults", None)
    if not isinstance(value, FunctionType):  # A kernel, or an intrinsic.
        return value.__wrapped__, getattr(value, "targetoptions", None)
    cells = [cell.cell_contents for cell in value.__closure__ or ()]
    names = _names(value.__code__)
    used = {name: value.__globals__[name] for name in names & value.__globals__.keys()}
    attributes = {
        (module.__name__, name): vars(module)[name]
        for module in used.values()
        if isinstance(module, ModuleType) and not _is_library(module.__name__)
        for name in names & vars(module).keys()
    }
    return value.__code__, value.__defaults__, cells, used, attributes


def _names(code: CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
