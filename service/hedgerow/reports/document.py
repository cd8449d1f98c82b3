"""A report as one HTML file. It has no scripts and loads nothing."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from hedgerow.reports.blocks import Section, as_cell


def write_html(path: Path, title: str, sections: Sequence[Section]) -> None:
    from jinja2 import Environment, StrictUndefined

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"cell": as_cell, "kind": lambda block: type(block).__name__}
    template = environment.from_string(files(__package__).joinpath("document.html").read_text("utf-8"))
    sheets = files("hedgerow.display").joinpath("theme.css"), files(__package__).joinpath("document.css")
    style = "".join(sheet.read_text("utf-8") for sheet in sheets)
    path.write_text(template.render(title=title, sections=sections, style=style), "utf-8", "replace")
