"""Compilation: the ``kernel`` decorator, and the typed views that give flat state named fields.

State is stored as flat float64 arrays of *words*, so that it is saved and loaded as it lies in memory.
``fields`` and ``rows`` read those words as records, without copying or reference counting.
"""

# mypy: allow-untyped-decorators

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from hedgerow.jit.cache import KernelCache
from hedgerow.jit.linking import Kernel

Words = NDArray[np.float64]
Ints = NDArray[np.int64]
F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": True,  # Left unset, these two would be those of whichever caller was compiled first.
    "forceinline": False,
}
_BORROWED: list[type] = []


def kernel(function: F) -> F:
    """Compile ``function`` on first use and cache it on disk. Division follows IEEE rules and never raises.

    Kernels are inlined into their callers, as passing a tuple of arrays costs more than most of them do. One that
    takes a ``borrowed`` type can be called only by other kernels.
    """
    takes_borrowed = any(kind is other for kind in function.__annotations__.values() for other in _BORROWED)
    if not takes_borrowed:
        return compiled(forceinline=True)(function)
    if function.__module__.startswith("hedgerow."):  # Ours allocate nothing. A user's may.
        return inner(function)
    return compiled(forceinline=True, no_cpython_wrapper=True)(function)


def inner(function: F) -> F:
    """A kernel that only kernels may call, and that allocates nothing, so that it need not count references."""
    return compiled(forceinline=True, no_cpython_wrapper=True, _nrt=False)(function)


def borrowed(kind: type[T]) -> type[T]:
    """Mark a named tuple that exists only inside kernels."""
    _BORROWED.append(kind)
    return kind


def compiled(**options: Any) -> Callable[[F], F]:
    """``kernel`` with further numba options, such as ``inline="always"``."""

    def decorate(function: F) -> F:
        # Kernels made by one factory share a name, and so would their symbols once loaded from the cache.
        wrapped = [getattr(cell.cell_contents, "py_func", None) for cell in function.__closure__ or ()]
        function.__qualname__ += "".join(f"_{it.__module__}_{it.__qualname__}" for it in wrapped if it)
        dispatcher = Kernel(function, _OPTIONS | options)
        dispatcher._cache = KernelCache(dispatcher)
        return dispatcher

    return decorate


# Kernels that allocate nothing, and so do without numba's reference counts. Only kernels may call a routine.
lean = compiled(_nrt=False)
routine = compiled(_nrt=False, no_cpython_wrapper=True)


def record(**members: Any) -> np.dtype[Any]:
    """A record type that fills whole words. A member is a NumPy type, or ``(type, count)`` for an array.

    >>> words(record(rate=float, rounds=int, recent=(float, 4)))
    6
    """
    layout = np.dtype(list(members.items()), align=True)
    if layout.itemsize % 8:
        raise ValueError("a record must fill whole 8-byte words")
    return layout


def words(layout: np.dtype[Any]) -> int:
    """The size of a record type in words."""
    return layout.itemsize // 8


def unpacker(layout: np.dtype[Any], *names: str) -> Callable[[Any], tuple[Any, ...]]:
    """Reads some members of a record from a buffer, far quicker than NumPy. Name them in the record's order.

    >>> unpacker(record(a=int, b=float, c=int), "a", "c")(np.arange(3))
    (0, 2)
    """
    form, end, members = "@", 0, dict(layout.fields or ())
    for kind, offset, *_ in map(members.__getitem__, names):
        form, end = f"{form}{offset - end}x{kind.char}", offset + kind.itemsize
    return struct.Struct(form).unpack_from


def _member(context: Any, builder: Any, kind: Any, array: Any, name: str = "data") -> Any:
    """A member of an array. numba's ``make_array`` would first copy them all to the stack."""
    return context.data_model_manager[kind].get(builder, array, name)


def _borrow(context: Any, builder: Any, result: Any, data: Any, length: Any) -> Any:
    """An array over ``data`` that owns nothing, so that passing it on costs no atomic operations."""
    model, item = context.data_model_manager[result], context.get_data_type(result.dtype)
    size, place = context.get_abi_sizeof(item), model.get_field_position
    constants = {"itemsize": size, "strides": [size]}
    array = model.get_value_type()([constants.get(name) for name in model._fields])
    array = builder.insert_value(array, builder.bitcast(data, item.as_pointer()), place("data"))
    return builder.insert_value(builder.insert_value(array, length, place("nitems")), length, [place("shape"), 0])


@intrinsic
def span(_: Any, array: Any, start: Any, length: Any) -> Any:
    """In kernels: ``array[start:start + length]``, unchecked. It is valid only while the caller holds ``array``."""
    result = types.Array(array.dtype, 1, "C")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = _member(context, builder, array, arguments[0])
        return _borrow(context, builder, result, builder.gep(data, [arguments[1]]), arguments[2])

    return result(array, types.intp, types.intp), build


@intrinsic
def rows(_: Any, array: Any, layout: Any) -> Any:
    """In kernels: ``array.view(layout)``, for a record type or a plain dtype."""
    result = types.Array(layout.dtype, 1, "C")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, count = (_member(context, builder, array, arguments[0], name) for name in ("data", "nitems"))
        have, want = (context.get_abi_sizeof(context.get_data_type(kind.dtype)) for kind in (array, result))
        length = builder.udiv(builder.mul(count, cgutils.intp_t(have)), cgutils.intp_t(want))
        return _borrow(context, builder, result, data, length)

    return result(array, layout), build


@intrinsic
def fields(_: Any, array: Any, layout: Any) -> Any:
    """In kernels: the record at the start of ``array``. Assigning to its members writes through."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = _member(context, builder, array, arguments[0])
        return builder.bitcast(data, context.get_value_type(layout.dtype))

    return layout.dtype(array, layout), build


@intrinsic
def move(_: Any, source: Any, target: Any) -> Any:
    """In kernels: ``target[: len(source)] = source``, unchecked. A loop would be unrolled at each use."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, count = (_member(context, builder, source, arguments[0], name) for name in ("data", "nitems"))
        size = context.get_abi_sizeof(context.get_data_type(source.dtype))
        cgutils.raw_memmove(builder, _member(context, builder, target, arguments[1]), start, count, size)
        return context.get_dummy_value()

    alike = source.dtype == target.dtype and source.layout == target.layout == "C"
    return (types.none(source, target), build) if alike else None


@intrinsic
def words_at(_: Any, address: Any, length: Any) -> Any:
    """In kernels: the words of a NumPy array that Python keeps alive, given its address."""
    result = types.Array(types.float64, 1, "C")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _borrow(context, builder, result, builder.inttoptr(arguments[0], cgutils.voidptr_t), arguments[1])

    return result(types.int64, types.intp), build


@kernel
def address_of(array: NDArray[Any]) -> int:
    """Where an array's data lies. It is several times as quick as asking NumPy."""
    return array.ctypes.data


class NotLoadedError(Exception):
    """A kernel would have to be compiled, or read from the cache."""


_may_compile = ContextVar("may_compile", default=True)


@contextmanager
def loaded_kernels_only() -> Iterator[None]:
    """Inside it, ``entry_point`` raises ``NotLoadedError`` rather than wait for the compiler."""
    token = _may_compile.set(False)
    try:
        yield
    finally:
        _may_compile.reset(token)


@lru_cache(maxsize=1024)  # Asking numba again would wait for whatever it is compiling.
def entry_point(function: Any, *argument_types: Any) -> int:
    """Compile a kernel that returns a float or nothing, and give the address at which ``call`` reaches it."""
    if not _may_compile.get():
        raise NotLoadedError
    function.compile(argument_types)
    result = function.overloads[argument_types]
    if result.signature.return_type not in (types.float64, types.none):
        raise TypeError(f"{function.__name__} must return a float or nothing, not {result.signature.return_type}")
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


@intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    """In kernels: call an ``entry_point`` with a tuple of arguments of exactly the types it was compiled for.

    One compiled loop thus serves every learner, and only the learners in use are ever compiled.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds = tuple(arguments)
        shape = context.call_conv.get_function_type(types.float64, kinds)
        target = builder.inttoptr(values[0], shape.as_pointer())
        status, result = context.call_conv.call_function(
            builder, target, types.float64, kinds, cgutils.unpack_tuple(builder, values[1])
        )
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result

    return types.float64(types.int64, arguments), build
