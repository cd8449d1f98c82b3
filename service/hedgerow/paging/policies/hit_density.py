"""What LHD learns: the hit density of a page, by its class and its age.

Ages are cut into *bands*, two for each doubling. For each class and band, hits over *exposure*, which is the time that
pages spent there, give a rate of return. A page's density is the best ratio of expected hits to expected time, over all
the ages at which one could give up on it (its Gittins index).
"""

from typing import Any

import numpy as np

from hedgerow.jit import lean
from hedgerow.paging import cache as c

GROUPS, VARIANTS, BANDS = 8, 4, 64
CLASSES = GROUPS * VARIANTS  # A class is `group + GROUPS * variant`.
# A group borrows the rate of all pages, and a class that of its group, as if so many pages had shown it.
GROUP_BORROWS, CLASS_BORROWS = 10, 30

_WIDTHS = np.diff([2.0 ** (band // 2) * (1 + band % 2 / 2) for band in range(BANDS + 1)])
STATISTICS: dict[str, Any] = {
    "density": (np.float32, (CLASSES, BANDS)),  # It comes first, where LHD's search reads it as a flat array.
    "hits": (float, (CLASSES, BANDS)),
    "exposure": (float, (CLASSES, BANDS)),
    "rates": (float, (2, BANDS)),  # Working space, as is the next.
    "runs": (float, (BANDS, 3)),
}


@c.inlined
def band_of(age: int) -> Any:
    exponent_and_half: Any = np.float32(np.int32(min(age, 2**30) + 1)).view(np.int32) >> 22
    return np.uint32(exponent_and_half - 2 * 127)


@c.inlined
def _rate(own: Any, first: int, step: int, band: int, borrowed: float, prior: float) -> float:
    """The rate of every ``step``-th class from ``first``, drawn towards ``prior``."""
    exposure = borrowed * _WIDTHS[band]
    hits = exposure * prior
    for kind in range(first, CLASSES, step):
        hits += own.hits[kind, band]
        exposure += own.exposure[kind, band]
    return hits / exposure


@c.inlined
def _rank_class(own: Any, kind: int, bands: int) -> None:
    """Going from old to young, each band takes in the runs of older bands for as long as that raises its density.

    A run is its expected hits, its expected time, and the chance that a page stays through it without a hit.
    """
    runs, count = own.runs, 0
    for band in range(bands - 1, -1, -1):
        rate = _rate(own, kind, CLASSES, band, CLASS_BORROWS, own.rates[1, band])
        expected = rate * _WIDTHS[band]
        stays = 1 / (1 + expected * (1 + expected / 2))  # About exp(-expected).
        time = _WIDTHS[band] * (1 + expected / 2) * stays
        hits = rate * time
        while count and runs[count - 1, 0] * time > hits * runs[count - 1, 1]:
            count -= 1
            hits, time, stays = hits + stays * runs[count, 0], time + stays * runs[count, 1], stays * runs[count, 2]
        runs[count, 0], runs[count, 1], runs[count, 2] = hits, time, stays
        count += 1
        own.density[kind, band] = hits / time


@lean
def rank(own: Any, kept: float) -> None:
    """Let the evidence fade to the share ``kept``, and work out the densities."""
    bands = min(BANDS, band_of(own.now) + 3)
    for kind in range(CLASSES):
        for band in range(bands):
            own.hits[kind, band] = _faded(own.hits[kind, band], kept)
            own.exposure[kind, band] = _faded(own.exposure[kind, band], kept)
    for band in range(bands):  # A weak prior: the older a page, the less likely a hit.
        own.rates[0, band] = _rate(own, 0, 1, band, 5, 0.05 / _WIDTHS[band])
    for group in range(GROUPS):
        for band in range(bands):
            own.rates[1, band] = _rate(own, group, GROUPS, band, GROUP_BORROWS, own.rates[0, band])
        for kind in range(group, CLASSES, GROUPS):
            _rank_class(own, kind, bands)


@c.inlined
def _faded(evidence: float, kept: float) -> float:
    return evidence * kept if evidence > 1e-9 else 0.0  # Subnormal numbers would be slow.
