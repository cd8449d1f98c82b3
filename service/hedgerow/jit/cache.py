"""The cache of compiled kernels on disk.

numba's own cache watches only the file that a kernel stands in, so it keeps stale copies of the kernels and constants
that come from other files, and it fails at import where no folder is writable. This one names each entry by a digest
of all that went into it. Entries never change, so any number of processes and releases can share the folder.
"""

import os
import pickle
import sys
from contextlib import suppress
from enum import Enum
from functools import cache, cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize
from platformdirs import user_cache_path
from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from hedgerow.jit import fragments, linking

_PIPELINE = xxh3_128_hexdigest(b"".join(Path(module.__file__ or "").read_bytes() for module in (fragments, linking)))
_COMPILER = ("numba", "numpy", "llvmlite", *sys.stdlib_module_names)
_NO_FOLDER = OSError, RuntimeError  # The second is raised for a user who has no home.


class KernelCache(caching.NullCache):
    """One kernel's entries. Where the folder cannot be written, what is missing is compiled by each process."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            entry = self._path(signature, context).read_bytes()
        except _NO_FOLDER:
            return None
        if xxh3_128_digest(entry[16:]) != entry[:16]:
            return None
        context.refresh()
        # Machine code that this user compiled, in numba's own form. No tenant's data ever comes this way.
        return compiler.CompileResult._rebuild(context, *pickle.loads(entry[16:]))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # It holds addresses of this process.
            return
        if any(it.name.startswith(linking.SLOT) for it in result.library._final_module.global_variables):
            return  # Kernels that call each other do so through slots, which numba fills only as it compiles.
        with suppress(*_NO_FOLDER):
            path, entry = self._path(signature, result.target_context), serialize.dumps(result._reduce())
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with NamedTemporaryFile(dir=path.parent, delete=False) as file:
                file.write(xxh3_128_digest(entry) + entry)
            os.chmod(file.name, 0o644)
            os.replace(file.name, path)

    @cached_property
    def _source(self) -> str:
        return _describe(self._dispatcher, (), {})

    def _path(self, signature: Any, context: Any) -> Path:
        tools = sys.version_info[:2], numba.__version__, np.__version__, numba.config.BOUNDSCHECK, _PIPELINE
        digest = xxh3_128_hexdigest(repr((self._source, signature, tools, context.codegen().magic_tuple())).encode())
        folder = Path(numba.config.CACHE_DIR or user_cache_path("hedgerow") / "kernels").expanduser()
        return folder / f"{self._dispatcher.py_func.__name__}-{digest}"


def _describe(value: Any, names: tuple[str, ...], seen: dict[Any, str]) -> str:
    """Text that changes whenever ``value`` would compile differently. ``names`` are those that its user mentions."""
    if isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] in _COMPILER:
            return value.__name__
        members = {name: vars(value)[name] for name in names if name in vars(value)}
        return repr({name: _describe(member, (), seen) for name, member in members.items()})
    if function := getattr(value, "py_func", None) or getattr(value, "_defn", None):  # a kernel or an intrinsic
        return _describe(function, (), seen) + repr(getattr(value, "targetoptions", ""))
    if isinstance(value, FunctionType) and value.__module__.partition(".")[0] not in _COMPILER:
        if value not in seen:
            seen[value] = f"{value.__module__}.{value.__qualname__}"  # This much stands for it in a recursion.
            code, names = _read(value.__code__, value.__doc__)
            used = [value.__globals__[name] for name in names if name in value.__globals__]
            used += [*(cell.cell_contents for cell in value.__closure__ or ()), value.__defaults__]
            used += [kind for kind in value.__annotations__.values() if isinstance(kind, type)]
            parts = seen[value], code, [_describe(item, names, seen) for item in used]
            seen[value] = xxh3_128_hexdigest(repr(parts).encode())
        return seen[value]
    if isinstance(value, type):
        return repr((value, list(value) if issubclass(value, Enum) else getattr(value, "_fields", ())))
    if isinstance(value, tuple):
        return repr((type(value), [_describe(item, names, seen) for item in value]))
    if isinstance(value, np.ndarray):
        return repr((value.dtype, value.shape, xxh3_128_hexdigest(value.tobytes())))
    return getattr(value, "__qualname__", None) or repr(value)


@cache
def _read(code: CodeType, docstring: str | None) -> tuple[str, tuple[str, ...]]:
    """The instructions and constants of a function and of those inside it, and all the names that they mention."""
    parts: list[object] = [code.co_code, code.co_varnames, code.co_names]
    names = code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            constant, more = _read(constant, None)
            names += more
        parts.append(None if constant is docstring else constant)
    return repr(parts), names
