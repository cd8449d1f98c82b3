from html.parser import HTMLParser

from hedgerow.reports import Facts, Grid, Section, bar_chart, line_chart, share_chart, write_html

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
    series = {name: [0.1, None, 0.2] for name in NAMES}
    blocks = [
        *NAMES,
        Facts(dict.fromkeys(NAMES, 1)),
        Grid(["name"], [[name] for name in NAMES]),
        line_chart(NAMES[1], [1, 2, 3], series, log_y=True),
        share_chart("shares", [1, 2, 3], series),
        bar_chart("bars", dict.fromkeys(NAMES, 2.0)),
    ]
    write_html(tmp_path / "document.html", NAMES[0], [Section(NAMES[0], blocks)])
    page = Page((tmp_path / "document.html").read_text("utf-8"))
    assert "svg" in page.tags and not page.tags & {"script", "img", "link"}
    assert all(link.startswith("#") for link in page.links)
    assert all(page.texts.count(name) >= len(blocks) - len(NAMES) + 1 for name in NAMES)


def test_the_smallest_shares_are_drawn_as_one():
    chart = share_chart("weights", [1, 2], {f"e{i}": [i / 66] * 2 for i in range(12)})
    assert [name for name, _, _ in chart.legend][::9] == ["e3", "3 more"]
