"""The replacement policies. To add one, write its module and give it a line here."""

from functools import cache
from importlib import import_module

import numpy as np
from numba import from_dtype, types

from hedgerow.errors import InputError
from hedgerow.jit import Ints, entry_point
from hedgerow.paging.cache import MISS, Policy

_MODULES = (
    "fifo",
    "lru",
    "nru",
    "clock",
    "lfu",
    "mru",
    "two_q",
    "arc",
    "lirs",
    "sieve",
    "s3_fifo",
    "w_tinylfu",
    "lhd",
)
POLICIES: tuple[Policy, ...] = tuple(import_module(f"{__name__}.{module}").POLICY for module in _MODULES)
NAMES = tuple(policy.name for policy in POLICIES)
FIRST = "S3-FIFO"  # The leader until there is evidence. It keeps its first pages, which is what a loop needs.
_NUMBERS = {name.lower(): number for number, name in enumerate(NAMES)}


def number_of(name: str) -> int:
    """A policy's place in ``POLICIES``."""
    if name.lower() not in _NUMBERS:
        raise InputError(f"there is no policy {name[:40]!r}: choose from {', '.join(NAMES)}")
    return _NUMBERS[name.lower()]


@cache
def entry_points() -> Ints:
    """The address of each policy's kernel, for ``call``."""
    arguments = types.float64[::1], types.int64[::1], from_dtype(MISS)[::1]
    return np.array([entry_point(policy.run, *arguments) for policy in POLICIES])
