"""Calling a small kernel from Python at the least cost."""

from array import array
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, get_origin

import numba
import numpy as np

from hedgerow.jit import Words
from hedgerow.jit.objects import OBJECT

F = TypeVar("F", bound=Callable[..., Any])
# Words that Python slices and reads in a third of the time that NumPy takes.
if TYPE_CHECKING:
    Doubles = array[float]
else:
    Doubles = array
_EXAMPLES: dict[Any, Any] = {Words: np.zeros(1), Doubles: array("d"), bytes: b"", int: 0, float: 0.0, bool: False}


@cache
def direct(kernel: F) -> F:
    """The kernel, compiled for the types in its annotations. Nothing checks them, so a call must have just those."""
    dispatcher: Any = kernel
    kinds = (kind for name, kind in dispatcher.py_func.__annotations__.items() if name != "return")
    return dispatcher.compile(tuple(map(_numba_type, kinds)))


def _numba_type(kind: Any) -> Any:
    return OBJECT if get_origin(kind) in (dict, list) else numba.typeof(_EXAMPLES[kind])
