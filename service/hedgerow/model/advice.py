"""Numeric advice as words, whose number follows the experts that answered, not those that the tenant knows.

dense    the first expert's column | its value, and that of each following column (NaN for a sleeper)
sparse   SPARSE | a FEATURE record, of column and value, for each expert, by rising column

A ticket holds the same with ids in place of columns.
"""

import math
import struct
from collections.abc import Mapping

import numpy as np

from hedgerow.jit import Ints, Words, fields, inner, kernel, lean, rows, span
from hedgerow.jit.direct import direct
from hedgerow.learners.interface import FEATURE
from hedgerow.learners.losses import admits
from hedgerow.model.features import sort_by_column
from hedgerow.model.layout import INT, LEDGER, PLAN, TICKET, WORD, column_of, copy, profiles_of, weight_of

SPARSE = -1.0


@kernel
def pack_advice(columns: Ints, values: Words, out: Words) -> int:
    """Write the inputs of a question, and return their words: at most ``2 * len(values) + 2``.

    ``values[i]`` is the advice of ``columns[i]``. NaN sleeps. The order of the experts changes nothing.
    """
    n, done = len(values), 0
    while done < n and 0 <= columns[done] < n and not math.isnan(values[done]):
        out[1 + columns[done]], done = values[done], done + 1
    if done == n > 0:  # Usually the first n experts all answer.
        out[0] = 0.0
        return 1 + n
    first, last, awake = 2**62, -1, 0
    for i in range(len(values)):
        if not math.isnan(values[i]):
            first, last, awake = min(first, columns[i]), max(last, columns[i]), awake + 1
    width = last - first + 1
    if 0 < width <= 2 * awake:
        out[0] = first
        if awake < width:
            for i in range(width):
                out[1 + i] = math.nan
        for i in range(len(values)):
            if not math.isnan(values[i]):
                out[1 + columns[i] - first] = values[i]
        return 1 + width
    out[0], pairs, at = SPARSE, span(out, 1, 2 * awake), 0
    for i in range(len(values)):
        if not math.isnan(values[i]):
            rows(pairs, FEATURE)[at].column, rows(pairs, FEATURE)[at].value = columns[i], values[i]
            at += 1
    sort_by_column(pairs)
    return 1 + 2 * awake


def pack_values(values: Mapping[str, float], columns: Mapping[str, int]) -> bytes:
    """``pack_advice``, by name."""
    n, out = len(values), np.empty(2 * len(values) + 2)
    given = struct.pack(f"{n}q{n}d", *map(columns.__getitem__, values), *values.values())
    return out[: direct(_pack_given)(given, out)].tobytes()


@lean
def _pack_given(given: bytes, out: Words) -> int:
    n, both = len(given) // 16, rows(given, WORD)
    return pack_advice(rows(span(both, 0, n), INT), span(both, n, n), span(out, 0, len(out)))


@inner
def count_advice(inputs: Words) -> int:
    return (len(inputs) - 1) // 2 if inputs[0] == SPARSE else len(inputs) - 1


@inner
def advice_at(inputs: Words, k: int) -> tuple[int, float]:
    """The column, or in a ticket the id, and the value of the k-th piece of advice."""
    if inputs[0] == SPARSE:
        pair = fields(span(inputs, 1 + 2 * k, 2), FEATURE)
        return pair.column, pair.value
    return int(inputs[0]) + k, inputs[1 + k]


@inner
def keep_advice(plan: Words, state: Words, inputs: Words, ticket: Words, at: int) -> int:
    """Write advice to ``ticket[at:]``, with ids in place of columns, and return where it ends."""
    if not fields(state, LEDGER).renumbered:
        return copy(inputs, ticket, at)
    profiles, count = profiles_of(plan, state), count_advice(inputs)
    first, dense = profiles[advice_at(inputs, 0)[0]].id, inputs[0] != SPARSE
    for k in range(count):
        dense &= profiles[advice_at(inputs, k)[0]].id == first + k
    if dense:
        end = copy(inputs, ticket, at)
        ticket[at] = first
        return end
    ticket[at], end = SPARSE, at + 1
    for k in range(count):
        column, value = advice_at(inputs, k)
        if not math.isnan(value):
            pair = fields(span(ticket, end, 2), FEATURE)
            pair.column, pair.value, end = profiles[column].id, value, end + 2
    return end


@inner
def read_advice(plan: Words, state: Words, ticket: Words, out: Words) -> float:
    """Fill ``out`` with a number ticket's usable advice, by today's columns, and return its weight.

    ``out`` has a place for each of the model's names. Experts that slept, or are in shadow, get NaN.
    """
    shape, head, profiles = fields(plan, PLAN), fields(ticket, TICKET), profiles_of(plan, state)
    inputs = span(ticket, head.answer, head.inputs)
    for column in range(min(len(profiles), len(out))):
        out[column] = math.nan
    if len(profiles) and not shape.advise:
        for k in range(count_advice(inputs)):
            id, value = advice_at(inputs, k)
            column = column_of(plan, state, id)
            if 0 <= column < len(out) and admits(shape.loss, value) and not profiles[column].shadow:
                out[column] = value
    return weight_of(ticket)
