"""The reports of `replay` and `paging`, as real Chromium shows them."""

import re
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import hedgerow
from tests.support import workloads
from tests.support.chromium import browser as browser
from tests.support.replaying import replay, run, write

pytestmark = pytest.mark.slow
STEM = "forecasting/production/europe/gradient-boosting/"


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(), []
    page.on("console", lambda line: faults.append(line.text))
    page.on("request", lambda it: it.url.startswith("file:") or faults.append(it.url))
    yield page
    assert not faults and not re.search(r"\b(nan|inf|Undefined)\b", page.content())
    page.close()


@pytest.fixture
def show(page, tmp_path):
    """Runs a command on a file with this content and opens its report, which must open as the terminal's does."""

    def show(name, content, *options, command="replay"):
        ran = run(command, write(tmp_path / name, content), *options, "--report", tmp_path / "report.html")
        assert ran.status == 0, ran.err
        page.goto((tmp_path / "report.html").as_uri())
        title, *said = page.locator("main > section > :first-child").first.locator("p").all_inner_texts()
        assert " ".join(ran.out.split()).startswith(f"{title}: {' '.join(said)}")
        return " ".join(said)

    return show


def rows_of(rounds, spreads=(1, 1.2, 4), seed=0):
    random = np.random.default_rng(seed)
    labels = random.normal(size=rounds)
    return np.c_[labels[:, None] + random.normal(size=(rounds, len(spreads))) * spreads, labels].tolist()


def events_of(rows, first=0, names="abc"):
    pairs = ([{"advice": dict(zip(names, row, strict=False))}, {"label": row[-1]}] for row in rows)
    return [{"tenant": "t", "id": id} | event for id, pair in enumerate(pairs, first) for event in pair]


def cells(table):
    """By row and column."""
    head, *body = table.evaluate("it => [...it.rows].map(row => [...row.cells].map(cell => cell.innerText.trim()))")
    return {row[0]: dict(zip(head, row, strict=True)) for row in body}


def table(page, title=None):
    return (
        (page.locator(".panel", has=page.get_by_role("heading", name=title)) if title else page).locator("table").first
    )


def facts(page):
    return dict(zip(page.locator("dt").all_inner_texts(), page.locator("dd").all_inner_texts(), strict=True))


def lines(page):
    """For each line of each chart, the runs of its places from left to right."""
    paths = page.locator("path.line").evaluate_all("all => all.map(it => it.getAttribute('d'))")
    return [[list(map(float, re.findall(r"(?:^|L)([\d.]+)", part))) for part in it.split("M")[1:]] for it in paths]


def test_of_three_learners_it_says_which_to_deploy_and_how_they_ran(page, show):
    learners = "--learner", "boa", "--learner", "hedge:eta=50", "--learner", "hedge:eta=1e-6"
    said = show("t.csv", [[*"abc", "label"], *(rows := rows_of(1500))], *learners, "--delay", 7)
    assert re.match(r"Deploy boa\. boa has \d+% less square loss than the plain mean \(95% interval: \d+% to", said)
    assert "less square loss than a, the best single expert" in said
    assert page.locator("tr.bold th").all_inner_texts() == ["boa"]
    mean = np.mean([(np.mean(row[:3]) - row[3]) ** 2 for row in rows])
    assert cells(table(page))["plain mean"]["mean square loss"] == f"{mean:.4g}"
    assert "7 questions after its own" in facts(page)["Delay"] and "eta=50" in facts(page)["Settings of hedge:eta=50"]


def test_a_tie_is_called_a_tie(page, show):
    content = [[*"abc", "label"], *rows_of(400)]
    said = show("t.csv", content, "--learner", "auto:seed=1", "--learner", "auto:seed=2")
    assert said.startswith("Deploy auto:seed=1, though it is a tie with auto:seed=2.")
    assert show("t.csv", [[*"ab", "label"], *([row[0], *row[:1], row[3]] for row in content[1:])]).startswith(
        "It is a tie"
    )
    assert page.locator("tr.bold").count() == 0


def test_fifty_tenants_have_one_verdict_and_a_total(page, show, tmp_path):
    rows = [[f"shop-{at:02}", *row] for at in range(50) for row in rows_of(60, seed=at)]
    said = show("t.csv", [["tenant", *"abc", "label"], *rows], "--learner", "auto", "--learner", "hedge:eta=1e-6")
    assert said.startswith("Deploy auto.") and re.search(r"against the plain mean: better in \d+", said)
    total = sum(it["loss"] for it in replay(tmp_path / "t.csv").records)
    assert cells(table(page, "All tenants together"))["auto"]["mean square loss"] == f"{total / 3000:.4g}"
    assert len(cells(table(page, "Tenants, by square loss"))) == 50 and "50 tenants" in facts(page)["Data"]


def test_charts_are_on_the_files_dates(page, show):
    days = [date(2021, 1, 4) + timedelta(7 * week) for week in range(160)]
    rows = [[tenant, day, *row] for tenant in "xy" for day, row in zip(days, rows_of(160), strict=True)]
    show("t.csv", [["tenant", "time", *"abc", "label"], *rows])
    assert facts(page)["Dates"] == "2021-01-04 to 2024-01-22" and "labels learned" not in page.content()
    assert page.locator("figure").count() == 10
    assert all(it.locator(".x").all_inner_texts() == ["2022", "2023", "2024"] for it in page.locator("figure").all())


@pytest.mark.parametrize("hours", [0.4, 6, 30, 120])
def test_dates_do_not_touch_on_a_phone(page, show, hours):
    rows = [[1_642_200_000 + 3600 * hours * at, *row] for at, row in enumerate(rows_of(100, (90, 99, 400)))]
    show("t.csv", [["time", *"abc", "label"], *rows])
    for width in (360, 900):
        page.set_viewport_size({"width": width, "height": 740})
        assert is_readable(page)


def test_named_tenants_are_charted_and_linked_among_hundreds(page, show):
    small = [[f"a{at:03}", 1, 2, 3, 2] for at in range(300)]
    content = [["tenant", *"abc", "label"], *small, *([f"z{at}", *row] for at in range(6) for row in rows_of(50))]
    for options, charted in [((), ["z0", "z1", "z2", "z3"]), (("--chart", "z5", "--chart", "z4"), ["z5", "z4"])]:
        show("t.csv", content, *options)
        assert page.locator("tbody a").all_inner_texts() == charted and "106 more tenants" in page.content()
        for name in charted:
            page.get_by_role("link", name=name).click()
            assert page.locator(":target h2").inner_text().startswith(f"Tenant {name}:")
            assert page.locator(":target figure").count() == 5


def test_learners_with_different_losses_are_judged_apart(page, show):
    show("t.csv", [[*"abc", "label"], *rows_of(200)], "--learner", "auto", "--learner", "boa:loss=absolute")
    assert page.locator(".advice .note").all_inner_texts() == ["Verdict, by square loss", "Verdict, by absolute loss"]
    square, absolute = (cells(it) for it in page.locator("table").all()[:2])
    assert "mean square loss" in square["auto"] and "boa:loss=absolute" not in square
    assert "mean absolute loss" in absolute["boa:loss=absolute"] and "auto" not in absolute
    legend = page.locator("figure", has_text="Mean absolute loss, period").locator("li").all_inner_texts()
    assert legend == ["boa:loss=absolute", "the plain mean", "a"]


def test_after_a_warm_start_tables_and_charts_cover_the_file_alone(page, show, tmp_path):
    early = write(tmp_path / "early.csv", [[*"abc", "label"], *rows_of(1000, (9, 9, 9))])
    replay(early, "--export", tmp_path / "state.json")
    show("t.csv", [[*"abc", "label"], *(rows := rows_of(100))], "--warm-start", tmp_path / "state.json")
    best = cells(table(page))["best expert (a)"]
    assert (
        best["mean square loss"] == f"{np.mean([(row[0] - row[3]) ** 2 for row in rows]):.4g}" and "regret" not in best
    )
    assert {it.locator(".x").last.inner_text() for it in page.locator("figure").all()} == {"100"}
    assert "only this file" in facts(page)["Start"]


@pytest.mark.parametrize(
    ("control", "cause"),
    [
        ({"action": "reset"}, "a reset or import"),
        ({"action": "delete"}, "a reset or import"),
        ({"action": "configure", "settings": {"learner": "boa"}}, "a change of learner"),
        ({"action": "configure", "settings": {"loss": "absolute"}, "force": True}, "a change of loss"),
    ],
)
def test_a_change_in_the_file_is_a_marked_break(page, show, control, cause):
    events = [*events_of(rows_of(150)), {"tenant": "t"} | control, *events_of(rows := rows_of(50, seed=1), 150)]
    assert f"only the 50 labels after {cause}" in show("e.jsonl", events)
    power, name = (1, "absolute") if "loss" in cause else (2, "square")
    mean = np.mean([abs(np.mean(row[:3]) - row[3]) ** power for row in rows])
    assert cells(table(page))["plain mean"][f"mean {name} loss"] == f"{mean:.4g}"
    for figure in page.locator("figure").all():
        assert figure.locator("path.break").get_attribute("d") == "M75.0 0V100"
        assert figure.locator("li.break").inner_text() == cause
    for parts in lines(page):
        assert (places := [place for part in parts for place in part]) == sorted(places) and all(
            it[-1] <= 75 or it[0] > 75 for it in parts
        )


def test_classes_show_accuracy_beside_the_brier_score(page, show):
    """The learner hedges, so its Brier score beats that of the expert who is right most often."""
    random = np.random.default_rng(0)
    labels = random.integers(2, size=300)
    votes = labels[:, None] ^ (random.random((300, 3)) < [0.2, 0.3, 0.35])
    content = [[*"abc", "label"], *np.array(["cat", "dog"])[np.c_[votes, labels]].tolist()]
    assert "lower Brier score than a" in show("t.csv", content, "--set", "task=classes")
    assert facts(page)["Task"] == "Predicts a class, scored by Brier score"
    assert cells(table(page))["best expert (a)"]["accuracy"] == f"{(votes[:, 0] == labels).mean():.1%}"


def test_an_expert_that_advised_once_is_compared_with_nothing(page, show):
    rows = [[*row[:3], None, row[3]] for row in rows_of(200)]
    rows[100][3:] = 40.01, 40
    assert "once" not in show("t.csv", [[*"abc", "once", "label"], *rows])
    once = cells(table(page, "Experts"))["once"]
    assert (once["labels"], once["auto's gain"]) == ("1", "too few labels")


def test_long_names_are_told_apart(page, show):
    experts, tenants = [f"{STEM}v{at}/{STEM}" for at in range(3)], [f"{STEM}{at}/{STEM}" for at in "xy"]
    show("t.csv", [["tenant", *experts, "label"], *([name, *row] for name in tenants for row in rows_of(50))])
    legend = page.locator("figure", has_text="Whom auto trusts").first.locator("li").all_inner_texts()
    for shown, marks in [(legend, ("v0", "v1", "v2")), (cells(table(page, "Experts")), ("v0", "v1", "v2"))]:
        assert all(sum(mark in text for text in shown) == 1 for mark in marks) and max(map(len, shown)) < 45
    assert [("/x/" in it, "/y/" in it) for it in cells(table(page, "Tenants, by"))] == [(True, False), (False, True)]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_each_name_has_one_colour_and_a_phone_can_read_it_all(page, show, scheme):
    events = []
    for tenant, names in [("x", "abcde"), ("y", "edfgh"), ("z", "ijkla")]:
        events += [it | {"tenant": tenant} for it in events_of(rows_of(60, [1] * 5, ord(tenant)), names=names)]
    show("e.jsonl", events, "--learner", "auto,boa")
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 360, "height": 740})
    marks = page.locator("path.band, path.line").evaluate_all(
        "all => all.map(it => [it.textContent, getComputedStyle(it)[it.matches('.band') ? 'fill' : 'stroke']])"
    )
    named = {(name, colour) for name, colour in marks if name not in ("regret", "bound")}
    assert len(named) == len({name for name, _ in named}) == len({colour for _, colour in named}) == 15
    assert is_readable(page)


def is_readable(page):
    """Nothing is wider than the screen, no text is small, and the ticks of an axis do not touch."""
    return page.evaluate("""() => {
        const box = (it) => it.getBoundingClientRect(), all = (what) => [...document.querySelectorAll(what)];
        return document.documentElement.scrollWidth <= innerWidth && !all("svg text").length
            && all("main *").every((it) => parseFloat(getComputedStyle(it).fontSize) >= 12)
            && all(".plot").map((it) => [...it.querySelectorAll(".x")].map(box).filter((it) => it.width))
                .every((ticks) => ticks.length > 1 && ticks.every((it, at) => !at || it.left > ticks[at - 1].right))
            && all(".x, .y").every((it) => box(it).left >= 0 && box(it).right <= innerWidth);
    }""")


def test_a_frames_report(page, tmp_path):
    frame = pd.DataFrame(rows_of(200), columns=[*"abc", "label"])
    verdict, _ = hedgerow.backtest(frame, report=tmp_path / "report.html", return_verdict=True)
    page.goto((tmp_path / "report.html").as_uri())
    assert " ".join(page.locator(".advice p").all_inner_texts()[1:]) == verdict["text"]


def test_paging_names_the_best_fixed_policy_and_says_whether_following_pays(page, show):
    def paging(pages, policies):
        return show("trace", "\n".join(map(str, pages)), "--size", 50, "--policies", policies, command="paging")

    said = paging(workloads.loop(9000, 60), "MRU,LRU")
    assert said.startswith("Use MRU: following the selector does not pay")
    shown = cells(table(page))
    misses = {name: int(row["misses"].replace(",", "")) for name, row in shown.items()}
    assert misses["MRU"] < misses["Follower"] < misses["LRU"] == 9000
    assert f"MRU has {1 - misses['MRU'] / 9000:.0%} fewer misses than LRU (95% interval" in said
    assert table(page).locator("tr.bold th").all_inner_texts() == ["MRU"]
    page.set_viewport_size({"width": 360, "height": 740})
    assert is_readable(page)
    assert re.match("It is a tie: keep LRU.* all 3 tie", paging(workloads.loop(900, 9), "LRU,ARC,FIFO"))
