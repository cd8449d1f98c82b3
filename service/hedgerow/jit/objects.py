"""Reading a dict in a kernel, which is several times as quick as having Python unpack it.

A kernel that is called through ``direct`` gets its dicts and lists as they are. It must hold the interpreter's lock,
and touches them only through the functions of Python's stable C interface.
"""

# mypy: allow-untyped-decorators

import math
from typing import Any

from numba import float64, int32, intp, void
from numba.core.types.functions import ExternalFunction
from numba.core.types.misc import Opaque
from numba.extending import NativeValue, models, register_model, unbox

from hedgerow.jit import Ints, Words, compiled, inner, span

locking = compiled(_nrt=False, nogil=False)
CURSOR_WORDS = 3


class _Object(Opaque):
    """The address of a Python object that the caller keeps alive."""


OBJECT = _Object("object by address")
register_model(_Object)(lambda manager, kind: models.PrimitiveModel(manager, kind, manager[intp].get_value_type()))


@unbox(_Object)
def _address(kind: Any, given: Any, unboxer: Any) -> Any:
    return NativeValue(unboxer.builder.ptrtoint(given, unboxer.context.get_value_type(intp)))


def _function(name: str, result: Any, *arguments: Any) -> Any:
    return ExternalFunction(name, result(*arguments))


_size = _function("PyDict_Size", intp, OBJECT)
_next_item = _function("PyDict_Next", int32, OBJECT, intp, intp, intp)
_look_up = _function("PyDict_GetItem", intp, OBJECT, intp)
_append = _function("PyList_Append", int32, OBJECT, intp)
_as_float = _function("PyFloat_AsDouble", float64, intp)
_as_int = _function("PyLong_AsSsize_t", intp, intp)
_length = _function("PyUnicode_GetLength", intp, intp)
_as_text = _function("PyUnicode_FromObject", intp, intp)
_is_none = _function("Py_IsNone", int32, intp)
_hold, _release = (_function(name, void, intp) for name in ("Py_IncRef", "Py_DecRef"))
_error, _clear_error = _function("PyErr_Occurred", intp), _function("PyErr_Clear", void)


@inner
def size_of(given: dict[str, Any]) -> int:
    return _size(given)


@inner
def read_by_name(
    given: dict[str, Any], index: dict[str, int], columns: Ints, values: Words, new: list[str], longest: int
) -> bool:
    """Fill ``values`` with those of ``given``, NaN for None, and ``columns`` with their names' places in ``index``.

    A name that has none gets -1, and is added to ``new`` unless its value is 0. ``columns`` has CURSOR_WORDS to spare.
    Returns False if a value is no number, or a new name is not text of 1 to ``longest`` characters.
    """
    cursor = span(columns, len(values), CURSOR_WORDS)  # the place in the dict, the name and the value
    cursor[0], at = 0, cursor.ctypes.data
    for i in range(len(values)):
        if not _next_item(given, at, at + 8, at + 16):
            return False
        name, value = cursor[1], cursor[2]
        _hold(name), _hold(value)  # An object of the user's might change the dict as it is read.
        place = _look_up(index, name)
        columns[i] = _as_int(place) if place else -1
        values[i] = math.nan if _is_none(value) else _as_float(value)
        is_read = values[i] != -1 or not _error()
        if is_read and not place and values[i] != 0:
            is_read = _is_name(name, longest) and not _append(new, name)
        if not is_read:
            _clear_error()
        _release(name), _release(value)
        if not is_read:
            return False
    return True


@inner
def _is_name(name: int, longest: int) -> bool:
    text = _as_text(name)  # It is a copy if the name is of a subclass of str.
    _release(text)
    return text == name and 0 < _length(name) <= longest
