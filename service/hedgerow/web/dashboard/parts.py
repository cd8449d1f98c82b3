"""The pieces that screens are made of. A screen goes to the browser as JSON, where a string can only become text."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import GeneratorType
from typing import Any, NamedTuple
from urllib.parse import urlencode

import msgspec

from hedgerow.display.numbers import NONE, duration

Record = Mapping[str, Any]  # a reply of the API, or a part of one
Place = Mapping[str, str]  # the parameters in the browser's address, which hold all of the dashboard's state
Content = Any  # text, an ``Element``, a ``Chart``, or a list or generator of these. What is false is left out.


class Element(msgspec.Struct, array_like=True):
    tag: str
    attributes: dict[str, Any]
    children: list[Content]


class Column(NamedTuple):
    heading: str
    cell: Callable[[Any], Content]  # from a row
    style: str = ""
    sort: str = ""  # the order of the overview that its heading asks for


def element(tag: str, *content: Content, style: str = "", **attributes: Any) -> Element:
    """``style`` gives its classes, and ``aria_label`` stands for ``aria-label``."""
    given = {name.replace("_", "-"): value for name, value in attributes.items() if value is not None}
    return Element(tag, given | {"class": style} if style else given, list(flattened(content)))


def flattened(content: Iterable[Content]) -> Iterator[Content]:
    for part in content:
        if isinstance(part, list | tuple | GeneratorType):
            yield from flattened(part)
        elif part:
            yield part


def joined(parts: Iterable[Content], between: str) -> list[Content]:
    return [it for part in parts if part for it in (between, part)][1:]


def span(style: str, *content: Content) -> Element:
    return element("span", content, style=style)


def bold(*content: Content, tone: str = "") -> Element:
    return element("b", content, style=tone)


def badge(text: str, tone: str = "") -> Content:
    return [" ", span(f"badge {tone}", text)]


def below(*content: Content) -> Element:
    """A second line in a cell."""
    return span("below note", " ", content)


def paragraph(*content: Content, style: str = "") -> Element:
    return element("p", content, style=style)


def note(*content: Content) -> Element:
    return paragraph(content, style="note")


def empty(*content: Content) -> Element:
    return paragraph(content, style="empty")


def name(full: str, short: Mapping[str, str]) -> Element:
    """Text that a user chose, as ``shortened`` has it. It is isolated, so that it cannot reverse the text around it."""
    shown = short.get(full, full)
    return element("bdi", shown, style="name", title=full if shown != full else None)


def keyed(colour: str, *content: Content) -> Element:
    return span(f"key {colour}", content)


def link(place: Place, *content: Content, current: bool = False, **changes: str | None) -> Element:
    """To the same place but for ``changes``, in which None takes a parameter out."""
    target = urlencode({field: value for field, value in {**place, **changes}.items() if value})
    return element("a", content, href=f"#{target}", aria_current="true" if current else None)


def choices(label: str, *links: Content) -> Element:
    return element("nav", links, style="choices", aria_label=label)


def search(place: Place, field: str, label: str) -> Element:
    """A box that keeps its text in the address, under ``field``."""
    value = place.get(field, "")
    return element("input", type="search", name=field, value=value, placeholder=label, aria_label=label, maxlength=256)


def menu(place: Place, field: str, label: str, options: Mapping[str, str]) -> Element:
    chosen = place.get(field, "")
    listed = (
        element("option", text, value=value, selected="" if value == chosen else None)
        for value, text in options.items()
    )
    return element("select", listed, name=field, aria_label=label)


def clock(milliseconds: int) -> Element:
    """The browser writes it, in the reader's time zone."""
    return element("time", data_time=milliseconds)


def ago(milliseconds: int | None) -> Content:
    """By the service's clock, as the reader's may be wrong."""
    if not milliseconds:
        return NONE
    seconds = round(time.time() - milliseconds / 1000)
    if seconds < -60:  # Events were stamped by a clock that is ahead.
        return ["at ", clock(milliseconds)]
    return element("time", "just now" if seconds < 5 else f"{duration(seconds)} ago", data_time=milliseconds)


def bar(*parts: tuple[float, str], start: float = 0.0, tick: float | None = None) -> Element:
    """Shares side by side, each with its colour, and a tick across them. The figures stand beside it, as text."""
    marks, left = [], start
    for share, colour in parts:
        width = max(0.0, min(share, 1 - left))
        marks.append(element("rect", style=colour, x=f"{left:.1%}", width=f"{width:.1%}", y=2, height=8))
        left += width
    if tick is not None:
        marks.append(element("line", x1=f"{tick:.1%}", x2=f"{tick:.1%}", y1=-1, y2=13))
    track = element("rect", style="track", width="100%", y=2, height=8)
    return element("svg", track, marks, style="bar", aria_hidden="true")


def group(style: str, *content: Content) -> Element | None:
    """Nothing, if it would be empty."""
    made = element("div", content, style=style)
    return made if made.children else None


def panel(title: str, *content: Content, style: str = "") -> Element:
    return element("section", element("h2", title), content, style=f"panel {style}", data_key=title)


def figure(title: str, value: Content, *meaning: Content) -> Element:
    """One of the large figures at the top of a screen."""
    return panel(title, element("strong", value), note(meaning))


def table(columns: Iterable[Column | None], rows: Iterable[Any], headings: Sequence[Element] = ()) -> Element:
    """The first column names the rows. On a phone, a table of more than three columns shows each row as a card."""
    shown = [column for column in columns if column]

    def line(row: Any) -> Element:
        cells = (element("td", it.cell(row), style=it.style, data_label=it.heading) for it in shown[1:])
        return element("tr", element("th", shown[0].cell(row), style=shown[0].style, scope="row"), cells)

    head = element("tr", headings or (element("th", it.heading, style=it.style, scope="col") for it in shown))
    body = element("tbody", [line(row) for row in rows])
    return element(
        "div", element("table", element("thead", head), body, style="cards" * (len(shown) > 3)), style="scroll"
    )


def folded(title: str, pairs: Iterable[tuple[Content, Content]]) -> Element:
    """A panel of terms and their meanings, which opens on a click."""
    terms = element("dl", ([element("dt", term), element("dd", meaning)] for term, meaning in pairs))
    return element("details", element("summary", title), terms, style="panel", data_key=title)


def sentence(text: str) -> str:
    """
    >>> sentence("mean Brier score")
    'Mean Brier score'
    """
    return text[:1].upper() + text[1:]
