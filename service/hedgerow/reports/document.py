"""A report as one HTML file. It has no scripts and loads nothing."""

from collections.abc import Collection, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from hedgerow.reports.charts import Chart


class Facts(NamedTuple):
    """Headline figures by name."""

    figures: Mapping[str, Any]


class Grid(NamedTuple):
    """A table whose first column names the rows."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    bold: Collection[int] = ()  # rows


class Section(NamedTuple):
    heading: str
    blocks: Sequence[str | Facts | Grid | Chart]  # A string is a paragraph.


def write_html(path: Path, title: str, sections: Sequence[Section]) -> None:
    from jinja2 import Environment, StrictUndefined

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"cell": cell, "kind": lambda block: type(block).__name__}
    template = environment.from_string(files(__package__).joinpath("document.html").read_text("utf-8"))
    path.write_text(template.render(title=title, sections=sections), "utf-8", "replace")


def cell(value: Any) -> str:
    """
    >>> [cell(value) for value in (12345, 0.123456789, 1234567.8, None, "a")]
    ['12,345', '0.12346', '1,234,568', '–', 'a']
    """
    if value is None or value != value:
        return "–"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:,.5g}"
    return f"{value:,}" if type(value) is int else str(value)
