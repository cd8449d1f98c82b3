"""Between events and words, for a tenant that has a panel or quantiles."""

import math
import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from hedgerow.events.base import LARGEST
from hedgerow.jit import Ints, Words
from hedgerow.model.forecasts.layout import BLANK, FIRST_ROW, HORIZON_CODES, MARK, NOTE, NOTE_WORDS
from hedgerow.model.layout import DRAWN

_read_note = struct.Struct("=8q").unpack_from  # the whole numbers at the start of a NOTE
assert NOTE.names and NOTE.names[4:8] == ("levels", "middle", "scores_middle", "form")

Quantiles = dict[str, list[float]]  # by expert: a value for each of the tenant's levels


def codes_of(question: Any) -> tuple[int, int]:
    """Those of its series and its horizon, or 0 for none. A series' code is above 0, and a horizon's below."""
    series, horizon = question.series, question.horizon
    return (
        0 if series is None else xxh3_64_intdigest(series.encode()) >> 1 or 1,
        0 if horizon is None else horizon - HORIZON_CODES,
    )


class RowIndex:
    """The row of each code. A row is handed out here, and the kernel writes its code into it."""

    def __init__(self, codes: Ints) -> None:
        used = np.flatnonzero(codes)
        self.rows = dict(zip(codes[used].tolist(), used.tolist(), strict=True))
        self.end = int(used[-1]) + 1 if len(used) else FIRST_ROW

    def take(self, code: int, room: int) -> int:
        if code not in self.rows and self.end < room:
            self.rows[code], self.end = self.end, self.end + 1
        return self.rows.get(code, BLANK)


def pack_forecast(series: tuple[int, int], horizon: tuple[int, int], table: Sequence[Sequence[float]]) -> bytes:
    """What goes before the number task's inputs. ``series`` and ``horizon`` are each a row and a code."""
    size = len(table) and len(table) * len(table[0])
    return struct.pack(f"d5q{size}d", MARK, *series, *horizon, size, *chain.from_iterable(table))


def read_quantiles(levels: tuple[float, ...], advice: Mapping[str, Any]) -> tuple[Quantiles, dict[str, str]]:
    """Each expert's values at these levels, in order, and for each whose advice cannot be used what is wrong with it.

    >>> read_quantiles((0.1, 0.5, 0.9), {"a": {"0.10": 3.0, "0.9": 1.0}})[0]
    {'a': [1.0, 2.0, 3.0]}
    """
    quantiles, faults, keys, recipe = {}, {}, None, None
    for name, given in advice.items():
        if type(given) is not dict:
            if given is None or given != given:
                continue
            keys = recipe = None
        elif keys != (keys := tuple(given)):  # Experts usually give the same levels.
            recipe = _recipe(levels, keys)
        if recipe is None:
            wanted = f"quantiles by level, from {levels[0]} or below to {levels[-1]} or above"
            faults[name] = f"advice.{name}: must be {wanted}, as the tenant's advice is quantiles"
            continue
        values = sorted(given.values())
        if math.isnan(sum(values)) or values[0] < -LARGEST or values[-1] > LARGEST:
            faults[name] = f"advice.{name}: its quantiles must be within ±1e50"
        elif recipe:
            quantiles[name] = [
                _between(values[at], values[at + 1], part) if part else values[at] for at, part in recipe
            ]
        else:
            quantiles[name] = values
    return quantiles, faults


def _between(low: float, high: float, part: float) -> float:
    return min(low + part * (high - low), high)


@lru_cache(maxsize=256)
def _recipe(levels: tuple[float, ...], keys: tuple[str, ...]) -> list[tuple[int, float]] | None:
    """For each level, the given level at or below it, and how far it lies towards the next, in log odds.

    It is empty if the keys are just these levels, and None if they are no levels, or do not reach far enough.
    """
    try:
        given = sorted(round(float(key), 12) for key in keys)
    except ValueError:
        return None
    if not (given and all(0 < level < 1 for level in given) and len(set(given)) == len(given)):
        return None
    if given[0] > levels[0] or given[-1] < levels[-1]:
        return None
    known, wanted = (np.log(it) - np.log1p(-it) for it in (np.array(given), np.array(levels)))
    places = np.interp(wanted, known, np.arange(len(given))).tolist()
    return [] if tuple(given) == levels else [(int(place), place % 1) for place in places]


def read_forecast(answer: dict[str, Any], mean: float, values: Words) -> dict[str, Any]:
    """Add to the fields of a prediction what a NOTE, its levels and their quantiles say."""
    count, middle, scores_middle, form = _read_note(values.data)[4:]
    if form == DRAWN:
        answer |= {"prediction": int(answer["prediction"]), "probability": mean}
    if count:
        names, cut = _level_names(values[NOTE_WORDS : NOTE_WORDS + count].tobytes()), NOTE_WORDS + count
        answer["quantiles"] = dict(zip(names, values[cut:].tolist(), strict=True))
        if not scores_middle:
            del answer["quantiles"][names[middle]]
    return answer


@lru_cache(maxsize=256)
def _level_names(levels: bytes) -> list[str]:
    return list(map(repr, np.frombuffer(levels).tolist()))
