"""Charts as inline SVG. Matplotlib draws the axes and marks; the template writes every name, so names stay text."""

import io
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b", "#a6a600")
GREY = "#b5bcc2"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "hedgerow",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.xmargin": 0,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 8),
    "grid.color": "#eceff1",
    "font.size": 9,
}


@dataclass
class Chart:
    title: str
    caption: str = ""
    svg: str = ""
    legend: list[tuple[str, str, bool]] = field(default_factory=list)  # a name, its colour, and whether it is dashed
    bars: list[tuple[str, float, float]] = field(default_factory=list)  # a name, its value, and its length in percent


def line_chart(
    title: str,
    x: ArrayLike,
    lines: Mapping[str, ArrayLike],
    *,
    x_label: str = "",
    y_label: str = "",
    caption: str = "",
    dashed: Collection[str] = (),
    log_x: bool = False,
    log_y: bool = False,
    y_range: tuple[float, float] | None = None,
) -> Chart:
    """NaN and None leave a gap. The axes' labels are the product's words, never a user's."""
    from matplotlib.ticker import LogFormatter

    chart = Chart(title, caption)
    with _axes(chart, x_label, y_label) as axes:
        for (name, values), colour in zip(lines.items(), cycle(COLOURS)):
            axes.plot(x, np.array(values, float), color=colour, linestyle="--" if name in dashed else "-", lw=1.4)
            chart.legend.append((name, colour, name in dashed))
        axes.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
        for axis in [axes.xaxis] * log_x + [axes.yaxis] * log_y:  # The usual labels are set as mathematics.
            axis.set_major_formatter(LogFormatter())
            axis.set_minor_formatter(LogFormatter(minor_thresholds=(1.5, 0.4)))
        if y_range:
            axes.set_ylim(*y_range)
    return chart


def share_chart(
    title: str, x: ArrayLike, shares: Mapping[str, ArrayLike], *, x_label: str = "", caption: str = ""
) -> Chart:
    """Stacked shares of a whole, such as weights. Those past the number of colours are drawn as one."""
    chart = Chart(title, caption)
    layers = {name: np.nan_to_num(np.array(values, float)) for name, values in shares.items()}
    largest = sorted(layers, key=lambda name: -layers[name].sum())[: len(COLOURS)]
    shown, rest = [(name, layers.pop(name)) for name in shares if name in largest], list(layers.items())
    if rest:
        shown.append((f"{len(rest)} more", np.sum([values for _, values in rest], axis=0)))
    chart.legend = [(name, colour, False) for (name, _), colour in zip(shown, (*COLOURS, GREY), strict=False)]
    with _axes(chart, x_label, "share") as axes:
        if shown:
            axes.stackplot(x, [values for _, values in shown], colors=[*COLOURS, GREY], lw=0)
        axes.set_ylim(0, 1)
    return chart


def bar_chart(title: str, values: Mapping[str, float], *, caption: str = "") -> Chart:
    """Horizontal bars for values of 0 or more."""
    largest = max(values.values(), default=0) or 1
    return Chart(title, caption, bars=[(name, value, 100 * value / largest) for name, value in values.items()])


@contextmanager
def _axes(chart: Chart, x_label: str, y_label: str) -> Iterator[Any]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE):
        figure = Figure(figsize=(9, 3), layout="tight")
        yield figure.add_subplot(xlabel=x_label, ylabel=y_label)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    chart.svg = "<svg" + text.getvalue().split("<svg", 1)[1]
