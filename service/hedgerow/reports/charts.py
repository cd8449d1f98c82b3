"""Charts. Only the marks are SVG, stretched to any width. All text is HTML, so it keeps its size on a phone."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import UTC
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.display.names import COLOURS, shortened
from hedgerow.display.numbers import count, number, percent
from hedgerow.jit import Words

INK, GREY = "var(--ink)", "var(--rest)"
X_TICKS = 5  # at most
LETTER = 3.3  # the width of a tick's letter on a phone, in percent of the chart's
_DAY = 86_400_000

Ticks = list[tuple[float, str]]  # a place from 0 to 100, and its text


class Palette:
    """A colour for each thing in a report. The style sheet's come first, and no colour is given twice."""

    def __init__(self) -> None:
        self.given: dict[Hashable, str] = {}

    def __call__(self, thing: Hashable) -> str:
        place = len(self.given)
        further = f"oklch({0.58 + 0.08 * (place % 3):.2f} 0.14 {(place - COLOURS) * 137.508 % 360 + 20:.1f})"
        return self.given.setdefault(thing, f"var(--c{place})" if place < COLOURS else further)


class Axis(NamedTuple):
    """The horizontal one. Dates are in milliseconds since 1970."""

    label: str
    kind: Literal["counts", "dates", "log"] = "counts"
    breaks: Mapping[float, str] = {}  # where the lines start afresh, and why
    covers: Sequence[float] = ()  # values that it shows in any case, so that neighbouring charts have one scale


class Line(NamedTuple):
    """NaN leaves a gap."""

    name: str
    colour: str
    x: ArrayLike
    y: ArrayLike
    dashed: bool = False


class Mark(NamedTuple):
    name: str
    title: str
    colour: str
    style: str
    path: str


class Chart(NamedTuple):
    title: str
    caption: str
    marks: list[Mark]
    x_label: str
    x_ticks: Ticks
    y_ticks: Ticks
    breaks: dict[float, str]

    @property
    def narrow_stride(self) -> int:
        """On a phone, only one of so many ticks on the horizontal axis has room."""
        gaps = np.diff([place for place, _ in self.x_ticks])
        letters = max((len(text) for _, text in self.x_ticks), default=0) + 1
        return math.ceil(LETTER * letters / max(gaps.min(), 1)) if len(gaps) else 1


def line_chart(title: str, axis: Axis, lines: Sequence[Line], caption: str = "", shares: bool = False) -> Chart:
    """With ``shares``, the values are shown as percentages."""
    values = np.concatenate([np.asarray(line.y, float) for line in lines])
    levels = _levels(values[np.isfinite(values)])
    across, x_ticks = _across(axis, np.concatenate([np.asarray(line.x, float) for line in lines]))

    def down(y: ArrayLike) -> Words:
        return 100 * (levels[-1] - np.asarray(y, float)) / (levels[-1] - levels[0])

    names = shortened(line.name for line in lines)
    marks = [
        Mark(names[it.name], it.name, it.colour, "line" + " dashed" * it.dashed, _path(across(it.x), down(it.y)))
        for it in lines
    ]
    texts = [f"{text}%" for text in _apart(100 * levels)] if shares else _apart(levels)
    y_ticks = list(zip(down(levels).round(2).tolist(), texts, strict=True))
    return Chart(title, caption, marks, axis.label, x_ticks, y_ticks, _breaks(axis, across))


def share_chart(title: str, axis: Axis, layers: Sequence[Line], caption: str = "") -> Chart:
    """Stacked shares of a whole, such as weights. The layers have the same ``x``."""
    across, x_ticks = _across(axis, np.asarray(layers[0].x, float))
    x, names, marks = across(layers[0].x), shortened(layer.name for layer in layers), []
    floor = np.full(len(x), 100.0)
    for it in layers:
        top = floor - 100 * np.nan_to_num(np.asarray(it.y, float))
        marks.append(
            Mark(names[it.name], it.name, it.colour, "band", _path(np.r_[x, x[::-1]], np.r_[top, floor[::-1]]))
        )
        floor = top
    y_ticks = [(100 - 100 * share, percent(share)) for share in (0, 0.25, 0.5, 0.75, 1)]
    return Chart(title, caption, marks, axis.label, x_ticks, y_ticks, _breaks(axis, across))


def _breaks(axis: Axis, across: Callable[[ArrayLike], Words]) -> dict[float, str]:
    return {across(at).item(): cause for at, cause in axis.breaks.items()}


def _path(x: Words, y: Words) -> str:
    """
    >>> _path(np.arange(4.0), np.array([5, 6, np.nan, 8]))
    'M0 5h0L1 6M3 8h0'
    """
    steps, joined = [], False
    for across, down, known in zip(x.round(2), y.round(2), np.isfinite(x + y), strict=True):
        if known:
            steps.append(f"L{across:g} {down:g}" if joined else f"M{across:g} {down:g}h0")
        joined = known
    return "".join(steps)


def _levels(values: Words, most: int = 5) -> Words:
    """Round values that enclose these, with at ``most`` so many steps between them."""
    from matplotlib.ticker import MaxNLocator

    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    if high - low <= 1e-9 * abs(high):
        low, high = min(low, 0.0), max(high, 0.0) or float(low == 0)
    size = 10.0 ** np.floor(np.log10(high - low))  # The locator takes a very small range for none.
    return np.asarray(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10]).tick_values(low / size, high / size)).round(9) * size


def _apart(values: Words) -> list[str]:
    """With as many digits as tell them apart."""
    found = ([number(value, digits) for value in values.tolist()] for digits in range(3, 18))
    return next(texts for texts in found if len(set(texts)) == len(texts))


def _across(axis: Axis, values: Words) -> tuple[Callable[[ArrayLike], Words], Ticks]:
    """What turns values into places, and the ticks."""
    values = np.r_[values[np.isfinite(values)], list(axis.breaks), axis.covers]
    scale = np.log if axis.kind == "log" else np.positive
    low, high = 0.0 if axis.kind == "counts" else float(values.min()), float(values.max())

    def across(x: ArrayLike) -> Words:
        return (100 * (scale(np.asarray(x, float)) - scale(low)) / ((scale(high) - scale(low)) or 1)).round(2)

    if axis.kind == "dates":
        ticks = _date_ticks(low, max(high, low + 1000))
    else:
        at = np.unique(values) if axis.kind == "log" else _levels(np.array([low, high]), X_TICKS - 1)
        ticks = [(it, count(it) if it < 1e6 else number(it)) for it in at.tolist() if it % 1 == 0]
    ticks = [(across(at).item(), text) for at, text in ticks if low <= at <= high]
    return across, ticks[:: -(-len(ticks) // X_TICKS) or 1]


def _date_ticks(first: float, last: float) -> Ticks:
    from matplotlib.dates import AutoDateLocator, num2date

    locator, days = AutoDateLocator(UTC, minticks=3, maxticks=8), (last - first) / _DAY
    at = locator.tick_values(*(num2date(time / _DAY, UTC) for time in (first, last)))
    dates = [date for day in at if not (date := num2date(day, UTC)).microsecond]
    if all(date.hour == date.minute == date.second == 0 for date in dates):
        form = "%d %b" if any(it.day > 1 for it in dates) else "%b %Y" if any(it.month > 1 for it in dates) else "%Y"
    else:
        form = "%d %b %Hh" if days > 1 else "%H:%M:%S" if any(date.second for date in dates) else "%H:%M"
    texts = [date.strftime(form).removeprefix("0" if form.startswith("%d") else "") for date in dates]
    return [(1000 * date.timestamp(), text) for date, text in zip(dates, texts, strict=True)]
