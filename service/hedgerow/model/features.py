"""Sparse features, from a mapping to the FEATURE records that learners read."""

from typing import Any

import numpy as np

from hedgerow.events.base import LARGEST, NAME_LENGTH
from hedgerow.jit import Words, fields, inner, lean, rows, span
from hedgerow.jit.direct import direct
from hedgerow.jit.objects import CURSOR_WORDS, locking, read_by_name, size_of
from hedgerow.learners.interface import FEATURE
from hedgerow.model.layout import INT, LEDGER

HAS_NEW, UNREAD = -101, -102  # in place of a length, and apart from the faults


def pack_features(features: dict[str, Any], columns: dict[str, int], new: list[str]) -> bytes | None:
    """The features other than 0 by rising column. None if one is not valid, or if some have been added to ``new``.

    >>> np.frombuffer(pack_features({"b": 2, "new": 0, "a": 0.5}, {"a": 0, "b": 1}, []), FEATURE).tolist()
    [(0, 0.5), (1, 2.0)]
    """
    out = np.empty(4 * len(features) + CURSOR_WORDS)
    size = direct(_pack)(features, columns, new, out)
    if size == UNREAD:
        new.clear()
    return None if size < 0 else out[:size].tobytes()


@locking
def _pack(features: dict[str, Any], columns: dict[str, int], new: list[str], out: Words) -> int:
    return read_features(features, columns, new, out)


@inner
def read_features(given: dict[str, Any], index: dict[str, int], new: list[str], out: Words) -> int:
    """Write the records, and return their words. ``out`` has 4 words for each feature, and CURSOR_WORDS more."""
    n, count, has_new = size_of(given), 0, False
    values, columns = span(out, 2 * n, n), rows(span(out, 3 * n, n + CURSOR_WORDS), INT)
    if not read_by_name(given, index, columns, values, new, NAME_LENGTH):
        return UNREAD
    features = rows(out, FEATURE)
    for i in range(n):
        if not abs(values[i]) <= LARGEST:
            return UNREAD
        features[count].column, features[count].value = columns[i], values[i]
        count, has_new = count + (values[i] != 0), has_new or (values[i] != 0 and columns[i] < 0)
    if has_new:
        return HAS_NEW
    sort_by_column(span(out, 0, 2 * count))
    return 2 * count


@lean
def enter_features(state: Words, count: int) -> None:
    """Note in the ledger that the state has room for this many. From Python that takes several times as long."""
    ledger = fields(state, LEDGER)
    ledger.capacity, ledger.by_features = count, True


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
