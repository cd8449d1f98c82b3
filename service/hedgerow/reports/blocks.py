"""The parts of a report. All their text is plain text."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from hedgerow.display.comparisons import Comparison
from hedgerow.display.numbers import NONE, count, number
from hedgerow.reports.charts import Chart


class Advice(NamedTuple):
    """A verdict: what to do, why, and what it does not show."""

    headline: str
    reasons: Sequence[str] = ()
    cautions: Sequence[str] = ()
    tone: str = ""  # good, warn, or none
    title: str = "Verdict"

    @property
    def text(self) -> str:
        return " ".join([self.headline, *self.reasons, *self.cautions])


class Facts(NamedTuple):
    by_name: Mapping[str, str]


class Cell(NamedTuple):
    text: str
    note: str = ""  # in smaller type
    tone: str = ""
    title: str = ""  # the whole of a name that was shortened
    link: str = ""  # the anchor of a section
    colour: str = ""  # that of its lines in the charts


class Grid(NamedTuple):
    """A table whose first column names the rows. A value is a ``Cell``, text, a number or None."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    bold: Collection[int] = ()  # rows
    title: str = ""

    def without_empty_columns(self) -> "Grid":
        kept = [at for at in range(len(self.columns)) if not at or any(row[at] not in (None, "") for row in self.rows)]
        rows = [[row[at] for at in kept] for row in self.rows]
        return self._replace(columns=[self.columns[at] for at in kept], rows=rows)


Block = str | Advice | Facts | Grid | list[Chart]  # A string is a paragraph.


class Section(NamedTuple):
    heading: str
    blocks: Sequence[Block]
    anchor: str = ""


def as_cell(value: Any) -> Cell:
    """
    >>> [as_cell(value).text for value in (12345, 0.123456789, 1234567.8, None, "a")]
    ['12,345', '0.1235', '1.235M', '–', 'a']
    """
    if isinstance(value, Cell):
        return value
    if isinstance(value, float):
        return Cell(number(value, 4))
    return Cell(NONE if value is None else count(value) if type(value) is int else str(value))


def gain_cell(comparison: Comparison | None) -> Cell | None:
    """Above 0, we do better. Only a difference that its interval confirms is coloured."""
    if comparison is None:
        return None
    if comparison.is_level:
        return Cell("same")
    if comparison.is_many_times:
        note = f"({comparison.range})" if comparison.interval else ""
        return Cell(f"{number(comparison.own / comparison.other)} times worse", note, comparison.tone if note else "")

    def signed(excess: float) -> str:
        amount = comparison.amount(abs(excess))
        return amount if not excess else f"{'+' if excess < 0 else '−'}{amount}".replace("<0.1", "0.0")

    if comparison.interval is None:
        return Cell(signed(comparison.excess))
    low, high = comparison.interval
    return Cell(signed(comparison.excess), f"({signed(high)} to {signed(low)})", comparison.tone)
