"""Sparse features, from a mapping to the FEATURE records that learners read."""

import struct
from collections.abc import Mapping
from itertools import repeat

import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.base import LARGEST
from hedgerow.jit import Words, fields, inner, kernel, lean, rows, span
from hedgerow.jit.direct import direct
from hedgerow.learners.interface import FEATURE
from hedgerow.model.layout import INT, LEDGER, WORD

_UNKNOWN, _OUT_OF_RANGE = -1, -2


def pack_features(features: Mapping[str, float], columns: Mapping[str, int]) -> bytes | None:
    """The features other than 0 by rising column, or None if one of them has no column yet.

    Raises ``struct.error`` if a value is not a number.

    >>> np.frombuffer(pack_features({"b": 2, "new": 0, "a": 0.5}, {"a": 0, "b": 1}), FEATURE).tolist()
    [(0, 0.5), (1, 2.0)]
    """
    n = len(features)
    given = struct.pack(f"={n}q{n}d", *map(columns.get, features, repeat(_UNKNOWN)), *features.values())
    out = np.empty(2 * n)
    count = direct(_arrange)(given, out)
    if count == _OUT_OF_RANGE:
        raise InputError("features: must be numbers within ±1e50")
    return None if count == _UNKNOWN else out.tobytes()[: 16 * count]


@kernel
def enter_features(state: Words, count: int) -> None:
    """Note in the ledger that the state has room for this many. From Python that takes several times as long."""
    ledger = fields(state, LEDGER)
    ledger.capacity, ledger.by_features = count, True


@lean
def _arrange(given: bytes, out: Words) -> int:
    """``given`` holds the columns and then the values. Returns the number of records in ``out``, or a fault."""
    columns, values, features = rows(given, INT), rows(given, WORD), rows(out, FEATURE)
    count, unknown = 0, False
    for i in range(len(features)):
        value = values[len(features) + i]
        if not abs(value) <= LARGEST:
            return _OUT_OF_RANGE
        features[count].column, features[count].value = columns[i], value
        count, unknown = count + (value != 0), unknown or (value != 0 and columns[i] == _UNKNOWN)
    if unknown:
        return _UNKNOWN
    sort_by_column(span(out, 0, 2 * count))
    return count


@inner
def sort_by_column(pairs: Words) -> None:
    features = rows(pairs, FEATURE)
    gap = count = len(features)
    while gap > 1:  # Shell's sort, which compiles in a fraction of the time that NumPy's takes.
        gap = 1 if gap < 5 else (5 * gap - 1) // 11
        for i in range(gap, count):
            column, value, at = features[i].column, features[i].value, i
            while at >= gap and features[at - gap].column > column:
                features[at].column, features[at].value = features[at - gap].column, features[at - gap].value
                at -= gap
            features[at].column, features[at].value = column, value
