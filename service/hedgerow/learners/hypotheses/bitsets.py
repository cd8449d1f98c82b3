"""Sets of hypotheses as arrays of 64-bit words: hypothesis ``i`` is bit ``i % 64`` of word ``i // 64``."""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from hedgerow.jit import Words, inner, kernel

Bits = NDArray[np.uint64]
BITS = np.dtype(np.uint64)


def pack(flags: NDArray[Any]) -> Bits:
    """The last axis of an array of flags, as bitsets.

    >>> pack(np.array([[1, 0, 1], [0, 1, 0]])).tolist()
    [[5], [2]]
    """
    padded = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64) * 64), bool)
    padded[..., : flags.shape[-1]] = flags
    return np.packbits(padded, axis=-1, bitorder="little").view(np.uint64)


@intrinsic  # type: ignore[untyped-decorator]
def popcount(_: Any, word: Any) -> Any:
    """In kernels: the number of bits set in a word."""
    return types.int64(types.uint64), lambda context, builder, signature, values: builder.ctpop(values[0])


@kernel
def width_of(hypotheses: int) -> int:
    """The words in a set of this many."""
    return (hypotheses + 63) >> 6


@kernel
def size(members: Bits) -> int:
    """The number of members."""
    total = 0
    for word in members:
        total += popcount(word)
    return total


@kernel
def has(members: Bits, member: int) -> bool:
    return (members[member >> 6] >> np.uint64(member & 63)) & np.uint64(1) != 0


@inner
def where(values: Words, wanted: float, members: Bits) -> Bits:
    """Make ``members`` the set of the places at which ``values`` holds ``wanted``, and return it."""
    for word in range(len(members)):
        members[word] = 0
    for i in range(len(values)):
        members[i >> 6] |= np.uint64(values[i] == wanted) << np.uint64(i & 63)
    return members


@kernel
def restrict(members: Bits, ones: Bits, answer: bool) -> Bits:
    """The members that give ``answer`` on an instance, on which ``ones`` are those that say 1."""
    side = np.empty(len(members), np.uint64)
    for word in range(len(members)):
        side[word] = members[word] & (ones[word] if answer else ~ones[word])
    return side


@kernel
def floor_log2(count: int) -> int:
    """The depth of the deepest complete tree with at most ``count`` leaves, or -1 for none.

    >>> [floor_log2(count) for count in (0, 1, 7, 8)]
    [-1, 0, 2, 3]
    """
    depth = -1
    while count >> (depth + 1):
        depth += 1
    return depth
