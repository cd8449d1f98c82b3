"""Charts, scaled and worded here. ``static/chart.js`` draws them, and writes their clock times."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeGuard

import msgspec

from hedgerow.display.numbers import number, percent
from hedgerow.web.dashboard.parts import Content

Values = Sequence[float | None]  # one for each point of a chart. None leaves a gap.
Tick = tuple[float, str]  # a place from 0 to 1, and its text


class Axis(msgspec.Struct):
    """The points of a chart, from left to right."""

    title: str
    places: list[float]  # from 0 to 1
    captions: list[str]  # for the point that the reader points at
    ticks: list[Tick] | None  # None on an axis of time
    times: list[int] | None = None
    breaks: list[int] = []  # No line leads up to these points.
    marks: list[Tick] = []


class Line(NamedTuple):
    name: Content
    style: str  # its colour, and perhaps "dashed"
    values: Values
    drawn: bool = True  # If not, it is only in the legend.


class Series(msgspec.Struct):
    name: list[Content]
    style: str
    heights: Values  # from 0 to 1. Those of a stacked chart are the tops of its bands.
    texts: list[str]


class Chart(msgspec.Struct):
    title: str
    axis: Axis
    levels: list[Tick]
    series: list[Series]
    stacked: bool = False
    zero: float | None = None  # the height of a line at 0


def round_step(span: float, most: int) -> float:
    """A round number that goes into ``span`` at most ``most`` times.

    >>> round_step(100, 4), round_step(0.7, 4)
    (50, 0.2)
    """
    power = 10 ** math.floor(math.log10(span / most))
    return next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power * most >= span)


def multiples(step: float, low: float, high: float) -> list[float]:
    return [index * step for index in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def line_chart(title: str, axis: Axis, lines: Sequence[Line], *, as_share: bool = False, zero: bool = False) -> Chart:
    """The scale reaches 0 if ``zero`` is asked for, and otherwise unless that would flatten the lines."""
    write = percent if as_share else number
    values = [value for line in lines if line.drawn for value in line.values if _is_number(value)] or [0.0]
    low, high = min(values), max(values)
    if zero or low < high / 2 or high - low <= 0.02 * abs(high):
        low, high = min(low, 0), max(high, 0)
    step = round_step(high - low if high - low > 1e-300 else 1, 4)
    low, high = math.floor(low / step) * step, math.ceil(high / step) * step
    span = high - low or step

    def height(value: float | None) -> float | None:
        return round((value - low) / span, 4) if _is_number(value) else None

    series = [
        Series([it.name], it.style, [*map(height, it.values)] if it.drawn else [], [*map(write, it.values)])
        for it in lines
    ]
    levels = [
        ((level - low) / span, f"{number(100 * level, 5)}%" if as_share else number(level, 5))
        for level in multiples(step, low, low + span)
    ]
    return Chart(title, axis, levels, series, zero=height(0) if zero else None)


def share_chart(title: str, axis: Axis, bands: Sequence[Line]) -> Chart:
    """Shares of a whole, one upon another."""
    tops, series = [0.0] * len(axis.places), []
    for band in bands:
        tops = [min(top + (value or 0), 1) for top, value in zip(tops, band.values, strict=True)]
        series.append(Series([band.name], band.style, [round(top, 4) for top in tops], [*map(percent, band.values)]))
    return Chart(title, axis, [(share, percent(share)) for share in (0, 0.5, 1)], series, stacked=True)


def _is_number(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)
