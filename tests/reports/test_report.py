from html.parser import HTMLParser

from hedgerow.reports import (
    Advice,
    Axis,
    Cell,
    Facts,
    Grid,
    Line,
    Palette,
    Section,
    line_chart,
    share_chart,
    write_html,
)

NAMES = ["<script>alert(1)</script>", '"><img src=x>', "$x^$", "_hidden", "租户", "{{ 7 * 7 }}"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text_and_the_page_loads_nothing(tmp_path):
    lines = [Line(name, "red", [1, 2, 3], [0.1, float("nan"), 0.2]) for name in NAMES]
    blocks = [
        *NAMES,
        Advice(NAMES[0], NAMES, NAMES),
        Facts(dict.fromkeys(NAMES, "1")),
        Grid(["name"], [[Cell(name, name, title=name, link=name)] for name in NAMES]),
        [line_chart(NAMES[1], Axis("labels"), lines), share_chart("shares", Axis("", "dates"), lines)],
    ]
    write_html(tmp_path / "document.html", NAMES[0], [Section(NAMES[0], blocks)])
    page = Page((tmp_path / "document.html").read_text("utf-8"))
    assert "svg" in page.tags and not page.tags & {"script", "img", "link"}
    assert all(link.startswith("#") for link in page.links)
    assert all(page.texts.count(name) >= len(blocks) - len(NAMES) + 1 for name in NAMES)


def test_no_colour_is_given_twice():
    palette = Palette()
    colours = [palette(name) for name in range(200)]
    assert len(set(colours)) == 200 and colours[:2] == ["var(--c0)", "var(--c1)"] and palette(1) == colours[1]
