"""The features beside a question's advice, as the FEATURE records that ``learners.context`` describes.

They follow the inputs of a question with options. Numeric advice follows them: CONTEXT | their words | the records |
the advice. Its ticket keeps them after the learner's memo.
"""

import struct
from collections.abc import Callable, Mapping
from functools import lru_cache
from operator import itemgetter
from typing import Any

from xxhash import xxh3_64_intdigest

from hedgerow.errors import InputError
from hedgerow.events.base import LARGEST, NAME_LENGTH
from hedgerow.jit import Words, inner, span

CONTEXT = -2.0
MOST_REMEMBERED = 256  # features in a question whose order is remembered
_pack_prefix = struct.Struct("=dd").pack


def pack_context(features: Mapping[str, Any] | None) -> bytes:
    """The records, by rising code, so that the order of an event's keys changes nothing.

    Raises ``TypeError`` for a value that is neither a number nor a name.

    >>> pack_context({"hour": 3, "country": "fr"}) == pack_context({"country": "fr", "hour": 3.0})
    True
    """
    if not features:
        return b""
    read, cells, pack = (_remembered if len(features) <= MOST_REMEMBERED else _arrange)(tuple(features))
    cells, values = cells.copy(), read(features)[1:]
    cells[1::2] = values
    try:
        size = sum(map(abs, values))
    except TypeError:
        size = 0.0
        for at, value in enumerate(values):
            if isinstance(value, str) and 0 < len(value) <= NAME_LENGTH:
                cells[2 * at : 2 * at + 2] = cells[2 * at] | 1, 1 + (xxh3_64_intdigest(value.encode()) >> 12)
            else:
                size += abs(value)
    if not (size <= LARGEST or all(abs(value) <= LARGEST for value in cells[1::2])):
        raise InputError("features: must be text, or numbers within ±1e50")
    return pack(*cells)


def before_advice(context: bytes) -> bytes:
    """What stands before numeric advice."""
    return _pack_prefix(CONTEXT, len(context) // 8) + context if context else b""


@inner
def split_context(inputs: Words) -> tuple[Words, Words]:
    """The context and the advice of a numeric question."""
    start = 2 + int(inputs[1]) if inputs[0] == CONTEXT else 0
    return span(inputs, 2, max(start - 2, 0)), span(inputs, start, len(inputs) - start)


def _arrange(names: tuple[str, ...]) -> tuple[Callable[[Any], Any], list[Any], Callable[..., bytes]]:
    """What reads the values in order, after a spare one; the codes, with gaps for the values; what packs those."""
    if not all(0 < str.__len__(name) <= NAME_LENGTH for name in names):
        raise InputError(f"features: a name must have 1 to {NAME_LENGTH} characters")
    codes, ordered = zip(*sorted((xxh3_64_intdigest(name.encode()) >> 2 << 1, name) for name in names), strict=True)
    cells = [cell for code in codes for cell in (code, 0.0)]
    return itemgetter(names[0], *ordered), cells, struct.Struct("=" + "qd" * len(names)).pack


_remembered = lru_cache(maxsize=256)(_arrange)
