"""Page ids: from users' integers and strings to evenly spread 64-bit pages, and a sample of those."""

import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from operator import index

import numpy as np
from xxhash import xxh3_64_intdigest

from hedgerow.errors import InputError
from hedgerow.jit import Ints
from hedgerow.paging.cache import lean

_is_decimal = re.compile(r"-?(0|[1-9][0-9]{0,19})").fullmatch
_HALF = 2**63


def page_id(page: int | str) -> int:
    """A page as a signed 64-bit integer. An integer keeps its bits, even if spelt as a string; other text is hashed.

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


@lean
def spread(ids: Ints, rate: float) -> int:
    """Turn ids into pages, in place, and move a share ``rate`` of the pages to the front. Returns how many.

    The mixer (SplitMix64's) is one to one, so distinct ids stay distinct. Whether a page is in the sample depends on
    the page alone, so the sample holds all of its accesses or none (Waldspurger et al., FAST 2015).
    """
    kept = 0
    for id in ids:
        bits = np.uint64(id)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        bits ^= bits >> np.uint64(31)
        ids[kept] = bits
        kept += int(float((bits * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(11)) < rate * 2.0**53)
    return kept


def sample(ids: Ints, rate: float = 1.0) -> Ints:
    """The pages of the ids that fall in the sample."""
    pages = ids.copy()
    return pages[: spread(pages, rate)]
