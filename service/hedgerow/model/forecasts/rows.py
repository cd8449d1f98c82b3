"""The rows of series and horizons, as kernels find them."""

from typing import Any

from hedgerow.jit import Words, fields, inner, rows, span
from hedgerow.learners.forecasts.state import SERIES
from hedgerow.model.forecasts.layout import BLANK, FIRST_ROW, SETUP, SETUP_WORDS, SUMMARY, SUMMARY_WORDS
from hedgerow.model.layout import INT


@inner
def setup_of(plan: Words) -> Any:
    return fields(span(plan, len(plan) - SETUP_WORDS, SETUP_WORDS), SETUP)


@inner
def levels_of(plan: Words) -> Words:
    count = setup_of(plan).levels
    return span(plan, len(plan) - SETUP_WORDS - count, count)


@inner
def tail_of(state: Words) -> Words:
    """The SUMMARY and the rows."""
    size = rows(state, INT)[len(state) - 1]
    return span(state, len(state) - size, size - 1)


@inner
def row_at(tail: Words, row: int) -> Words:
    width = fields(tail, SUMMARY).width
    return span(tail, SUMMARY_WORDS + row * width, width)


@inner
def exists(tail: Words, row: int) -> bool:
    return SUMMARY_WORDS + (row + 1) * fields(tail, SUMMARY).width <= len(tail)


@inner
def find_row(tail: Words, row: int, code: int) -> Words:
    """A row, or a blank one if it is not that of the code: there was no room, or another state has been imported."""
    if row != BLANK and exists(tail, row) and fields(row_at(tail, row), SERIES).code == code:
        return row_at(tail, row)
    blank = row_at(tail, BLANK)
    blank[:] = 0.0
    return blank


@inner
def claim_row(tail: Words, row: int, code: int) -> bool:
    """Give a row its code, and return whether it was free."""
    if row < FIRST_ROW or not exists(tail, row) or fields(row_at(tail, row), SERIES).code:
        return False
    fields(row_at(tail, row), SERIES).code = code
    return True
