"""The features beside a question's advice, as the FEATURE records that ``learners.context`` describes.

They follow the inputs of a question with options. Numeric advice follows them: CONTEXT | their words | the records |
the advice. Its ticket keeps them after the learner's memo.
"""

import struct
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from hedgerow.errors import InputError
from hedgerow.events.base import LARGEST, NAME_LENGTH
from hedgerow.jit import Words, inner, lean, rows, span
from hedgerow.jit.direct import direct
from hedgerow.learners.interface import FEATURE
from hedgerow.model.layout import INT, WORD

CONTEXT = -2.0
MOST_REMEMBERED = 256  # features in a question whose order is remembered
_pack_prefix = struct.Struct("=dd").pack


def pack_context(features: Mapping[str, Any] | None) -> bytes:
    """The records, by rising code, so that the order of an event's keys changes nothing.

    Raises ``struct.error`` for a value that is neither a number nor a name.

    >>> pack_context({"hour": 3, "country": "fr"}) == pack_context({"country": "fr", "hour": 3.0})
    True
    """
    if not features:
        return b""
    codes, pack = (_remembered if len(features) <= MOST_REMEMBERED else _arrange)(tuple(features))
    try:
        given = codes + pack(*features.values())
    except struct.error:
        values, texts = list(features.values()), [0.0] * len(features)
        for at, value in enumerate(values):
            if type(value) is str and 0 < len(value) <= NAME_LENGTH:
                values[at], texts[at] = 1 + (xxh3_64_intdigest(value.encode()) >> 12), 1.0
        given = codes + pack(*values) + pack(*texts)
    records = np.empty(2 * len(features))
    if not direct(_write_records)(given, records):
        raise InputError("features: must be text, or numbers within ±1e50")
    return records.tobytes()


def before_advice(context: bytes) -> bytes:
    """What stands before numeric advice."""
    return _pack_prefix(CONTEXT, len(context) // 8) + context if context else b""


@inner
def split_context(inputs: Words) -> tuple[Words, Words]:
    """The context and the advice of a numeric question."""
    start = 2 + int(inputs[1]) if inputs[0] == CONTEXT else 0
    return span(inputs, 2, max(start - 2, 0)), span(inputs, start, len(inputs) - start)


@lean
def _write_records(given: bytes, out: Words) -> bool:
    """``given`` has the features' codes, their places, their values and, if any is text, which are.

    Returns whether all the values are in range.
    """
    integers, numbers, records = rows(given, INT), rows(given, WORD), rows(out, FEATURE)
    n, in_range = len(records), True
    for i in range(n):
        record, is_text = records[integers[n + i]], len(numbers) > 3 * n and numbers[3 * n + i] != 0
        record.column, record.value = integers[i] + is_text, numbers[2 * n + i]
        in_range &= abs(record.value) <= LARGEST
    return in_range


def _arrange(names: tuple[str, ...]) -> tuple[bytes, Callable[..., bytes]]:
    """The names' even codes, and then each one's place in their order; and what packs as many values."""
    if not all(0 < str.__len__(name) <= NAME_LENGTH for name in names):
        raise InputError(f"features: a name must have 1 to {NAME_LENGTH} characters")
    codes = np.array([xxh3_64_intdigest(name.encode()) >> 2 << 1 for name in names], np.int64)
    return codes.tobytes() + codes.argsort().argsort().astype(np.int64).tobytes(), struct.Struct(f"={len(names)}d").pack


_remembered = lru_cache(maxsize=256)(_arrange)
