"""From users' page ids and sizes to accesses of evenly spread 64-bit pages, and a sample of those."""

import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from operator import index

import numpy as np
from numpy.typing import ArrayLike
from xxhash import xxh3_64_intdigest

from hedgerow.errors import InputError
from hedgerow.jit import Ints, lean
from hedgerow.paging.cache import ACCESS, Accesses, inlined

_is_decimal = re.compile(r"-?(0|[1-9][0-9]{0,19})").fullmatch
_HALF = 2**63
_FIRST_MIX, _SECOND_MIX = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB


def page_id(page: int | str) -> int:
    """A page as a signed 64-bit integer. An integer keeps its bits, even if written as a string; other text is hashed.

    >>> page_id(7), page_id("7"), page_id(2**64 - 1), page_id("007") == 7
    (7, 7, -1, False)
    """
    if isinstance(page, str):
        number = int(page) if _is_decimal(page) else None
        if number is None or not -_HALF <= number < 2 * _HALF:
            number = xxh3_64_intdigest(page.encode(errors="surrogatepass"))
    else:
        number = index(page) if hasattr(page, "__index__") else None
        if number is None or not -_HALF <= number < 2 * _HALF:
            raise InputError("a page id is a 64-bit integer or a string")
    return number if number < _HALF else number - 2 * _HALF


def page_ids(pages: Sequence[int | str] | Ints) -> Ints:
    """``page_id`` of each, in a new array."""
    if isinstance(pages, np.ndarray) and pages.dtype.kind in "iu" and pages.ndim == 1:
        return pages.astype(np.int64)
    for code in "qQ":  # All signed, or all unsigned: the quickest way from a list to an array.
        with suppress(struct.error):
            return np.frombuffer(bytearray(struct.Struct(f"{len(pages)}{code}").pack(*pages)), np.int64)
    return np.fromiter(map(page_id, pages), np.int64, len(pages))


@inlined
def spread(id: int) -> int:
    """The page of an id. The mixer (SplitMix64's) is one to one, so distinct ids stay distinct."""
    bits = np.uint64(id)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(_FIRST_MIX)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(_SECOND_MIX)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@lean
def _spread_all(ids: Ints, accesses: Accesses) -> None:
    for at in range(len(ids)):
        accesses[at].page, accesses[at].size, accesses[at].time = spread(ids[at]), 1, 0


def accesses_of(
    ids: Ints, sizes: ArrayLike | None = None, times: ArrayLike | None = None, sized: bool = True
) -> Accesses:
    """Accesses to these ``page_ids``, by default of size 1 and at no known time. Unless ``sized``, sizes are 0 or 1."""
    accesses = np.empty(len(ids), ACCESS)
    _spread_all(np.require(ids, np.int64, ["C", "W"]), accesses)
    if sizes is not None:
        accesses["size"] = sizes if sized else np.minimum(sizes, 1)
    if times is not None:
        accesses["time"] = times
    return accesses


def requested(accesses: Accesses) -> tuple[int, float]:
    """The number of accesses, without the deletions, and their total size."""
    return int(np.count_nonzero(accesses["size"])), float(accesses["size"].sum(dtype=float))


def joined(batches: Sequence[Accesses]) -> Accesses:
    """``np.concatenate``, which is slow on records."""
    if len(batches) == 1:
        return batches[0]
    return np.concatenate([np.empty(0, np.int64), *(batch.view(np.int64) for batch in batches)]).view(ACCESS)


@lean
def _copy_sample(accesses: Accesses, rate: float, sample: Accesses) -> int:
    kept = 0
    for access in accesses:
        sample[kept] = access
        kept += int(float((np.uint64(access.page) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(11)) < rate * 2.0**53)
    return kept


def in_sample(accesses: Accesses, rate: float) -> Accesses:
    """The accesses to a share ``rate`` of the pages.

    Whether a page is in the sample depends on the page alone, so the sample holds all of its accesses or none, and it
    holds the samples of all lower rates (Waldspurger et al., FAST 2015).
    """
    if rate == 1:
        return accesses
    sample = np.empty_like(accesses)
    return sample[: _copy_sample(accesses, rate, sample)]
