"""Calling a small kernel from Python at the least cost."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np

from hedgerow.jit import Words

F = TypeVar("F", bound=Callable[..., Any])
_EXAMPLES = {Words: np.zeros(1), bytes: b"", int: 0}


@cache
def direct(kernel: F) -> F:
    """The kernel, compiled for the types in its annotations. Nothing checks them, so a call must have just those."""
    dispatcher: Any = kernel
    kinds = (kind for name, kind in dispatcher.py_func.__annotations__.items() if name != "return")
    return dispatcher.compile(tuple(numba.typeof(_EXAMPLES[kind]) for kind in kinds))
