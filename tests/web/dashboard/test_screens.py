"""What the dashboard says, in real Chromium, on the embedded server and on two Kafka workers."""

import re
import signal
import time
from datetime import UTC, datetime
from random import Random

import pytest
from playwright.sync_api import expect

from tests.support.deployment import until
from tests.web.dashboard.browsing import (
    PHONE,
    configure,
    figure,
    listed,
    overflows,
    panel,
    play,
    rounds,
    row,
    send,
    visit,
)

pytestmark = pytest.mark.slow
CLOCK = re.compile(r"\d\d:\d\d")
# For 200 rounds `old` is exact, and then for 100 `new` is. So `old` stays the best in hindsight.
DRIFT = [({"old": 0, "new": 1}, 0)] * 200 + [({"old": 1, "new": 0}, 0)] * 100


def drift(service, tenant):
    configure(service, tenant, learner="auto")
    play(service, tenant, DRIFT)


def record_of(service, tenant):
    return service.call("GET", f"/v1/tenants/{tenant}").body


def shown_time(element):
    return round(1000 * datetime.fromisoformat(element.get_attribute("datetime")).timestamp())


def test_whom_it_trusts_now_comes_before_the_best_in_hindsight(page, service, tenant):
    began = datetime.now(UTC).timestamp()
    drift(service, tenant)
    assert record_of(service, tenant)["best_expert"] == "old"
    visit(page, service, search=tenant)
    expect(row(page, tenant)).to_contain_text(re.compile(r"new .*% of weight.*less square loss than old"))
    listed(page).click()
    said = r"trusts new most.*since about .*\d\d:\d\d.*, for (\d\d|100) labels, and took over from old"
    expect(page.locator(".verdict")).to_contain_text(re.compile(said))
    assert 1000 * began - 1 <= shown_time(page.locator(".verdict time")) <= 1000 * time.time()
    expect(page.locator(".figures h2").first).to_have_text("Trusts now")
    expect(figure(page, "Trusts now")).to_have_text("new")
    expect(figure(page, "Best in hindsight")).to_have_text("old")
    expect(page.locator(".chart")).to_have_count(3)
    for chart in page.locator(".chart").all():
        expect(chart.locator("text").filter(has_text=CLOCK).first).to_be_visible()


def test_the_charts_follow_the_clock_or_the_labels_and_can_be_read_by_keyboard(page, service, tenant):
    drift(service, tenant)
    time.sleep(0.01)
    play(service, tenant, DRIFT[-10:], first=300)
    visit(page, service, tenant=tenant, axis="rounds")
    chart = panel(page, "Whom does it trust?").locator(".chart")
    expect(chart.locator(".line-0").first).to_have_text(re.compile(r"^\d+0$"))
    page.get_by_role("link", name="By clock time").press("Enter")
    expect(chart.locator(".line-0").first).to_have_text(CLOCK)
    expect(page.get_by_role("link", name="By clock time")).to_be_focused()
    assert "axis=time" in page.url
    expect(chart.locator(".when")).to_contain_text("after 310 labels")
    chart.press("Home")
    first = service.call("GET", f"/v1/tenants/{tenant}/history").body["history"][0]
    expect(chart.locator(".when")).to_contain_text(f"after {first['rounds']} label")
    losses = panel(page, "How well is it doing?").locator(".key")
    expect(losses).to_have_text(["new 0", "old 1", re.compile("Hedgerow")])


def test_a_tenant_whose_labels_stop_comes_first_with_the_time_of_its_last(page, service, tenant):
    well, ill = f"{tenant}-a", f"{tenant}-z"
    for name in (well, ill):
        play(service, name, DRIFT[:30])
    send(service, [{"tenant": ill, "id": f"late{id}", "advice": {"old": 1}} for id in range(50)])
    visit(page, service, search=tenant)
    expect(listed(page)).to_have_text([ill, well])
    expect(page.locator(".verdict")).to_contain_text("1 of 2 matching tenants needs attention")
    expect(row(page, ill)).to_contain_text("Labels have stopped")
    last = record_of(service, ill)["last_label_time"]
    assert shown_time(row(page, ill).locator(".warn time")) == last
    page.get_by_role("link", name="Labels have stopped").click()
    expect(listed(page)).to_have_text([ill])
    listed(page).click()
    clock = datetime.fromtimestamp(last // 1000, UTC).strftime("%H:%M")
    expect(panel(page, "Needs attention")).to_contain_text(
        re.compile(f"The last label came at .*{clock}.*Check the job")
    )
    page.get_by_role("link", name="← Tenants").click()
    expect(listed(page)).to_have_text([ill])  # The search and the filter are kept.


def test_thousands_of_tenants_are_counted_sorted_filtered_and_searched(page, service, tenant):
    names = [f"{tenant}-Shop-{number:04}" for number in range(3000)]
    send(service, [{"tenant": name, "id": "open", "advice": {"a": 1}} for name in names])
    send(service, [event for more in (1, 2, 3) for event in rounds(names[900 * more], DRIFT[:more])])
    configure(service, f"{tenant}-topics", task="classes")
    visit(page, service, search=tenant.upper(), sort="name")
    expect(page.locator(".total")).to_have_text("1 to 25 of 3,001")
    page.get_by_role("link", name="Next").click()
    expect(listed(page)).to_have_text(names[25:50])
    expect(page.locator(".total")).to_have_text("26 to 50 of 3,001")

    page.get_by_role("link", name="Learned from").click()
    expect(listed(page).nth(2)).to_have_text(names[900])
    page.reload()  # The address holds the state.
    expect(listed(page).first).to_have_text(names[2700])
    expect(page.locator("[aria-sort=descending]")).to_have_text("Learned from")

    page.get_by_label("Task").select_option("classes")
    expect(listed(page)).to_have_text([f"{tenant}-topics"])
    page.get_by_label("Task").select_option("")
    page.get_by_label("Search names").fill("")
    page.keyboard.type(f"{tenant[-4:]}-shop-299", delay=30)  # The box keeps the focus through each refresh.
    expect(listed(page)).to_have_count(10)
    assert sorted(listed(page).all_text_contents()) == names[2990:]
    page.keyboard.type("x")
    expect(page.locator("main")).to_contain_text("No tenant matches")


def test_each_tenant_has_its_own_reasons_for_rejection(page, service, tenant):
    new, flood = f"{tenant}-new", f"{tenant}-flood"
    play(service, flood, DRIFT[:1])
    send(service, [{"tenant": new, "id": 1, "advice": "timeout"}], rejected=1)
    send(service, [{"tenant": flood, "id": 0, "advice": {"old": 2 + n}} for n in range(1000)], rejected=1000)
    visit(page, service, search=tenant)
    expect(row(panel(page, "Rejected events"), flood)).to_contain_text("conflicting_question1,000")
    expect(row(panel(page, "Rejected events"), new)).to_contain_text("not createdinvalid1")
    page.locator(".verdict").get_by_role("link", name=new).click()
    expect(page.locator(".verdict")).to_contain_text("all of its events were rejected")
    expect(panel(page, "Rejected events")).to_contain_text("advice: ")


def test_each_task_is_judged_in_its_own_words(page, service, tenant):
    topics, ranks = f"{tenant}-topics", f"{tenant}-ranks"
    configure(service, topics, task="classes")
    plays = [({"sure": {"a": 0.9, "b": 0.1}, "vague": {"a": 0.6, "b": 0.4}}, "ab"[n % 10 == 0]) for n in range(50)]
    play(service, topics, plays)  # Every mixture says a, which is wrong 5 times.
    configure(service, ranks, task="ranking")
    play(service, ranks, [({"only": ["x", "y"]}, "y")] * 40)
    visit(page, service, search=tenant)
    expect(row(page, topics)).to_contain_text(re.compile("predicts a class.*Brier score.*accuracy 90%"))
    visit(page, service, tenant=topics)
    expect(page.locator(".heading")).to_contain_text("Predicts a class, scored by Brier score")
    expect(figure(page, "Accuracy")).to_have_text("90%")
    expect(page.locator(".figures")).to_contain_text("5 mistakes in 50 labels")
    expect(page.locator(".verdicts")).not_to_contain_text("error")
    visit(page, service, tenant=ranks)
    expect(figure(page, "Mean reciprocal rank")).to_have_text("0.5")


def test_experts_are_compared_on_their_own_labels_and_only_on_enough(page, service, tenant):
    play(service, tenant, [({"steady": 1}, 0)] * 60 + [({"steady": 1, "once": 0.01}, 0)])
    assert record_of(service, tenant)["best_expert"] == "once"
    play(service, tenant, [({"steady": 1}, 0)] * 40, first=61)
    visit(page, service, search=tenant)
    expect(row(page, tenant)).to_contain_text(re.compile("square loss (than|as) steady"))
    listed(page).click()
    expect(figure(page, "Best in hindsight")).to_have_text("steady")
    expect(row(panel(page, "Experts"), "once").locator("td").nth(1)).to_have_text("1")
    expect(row(panel(page, "Experts"), "once")).to_contain_text("too few labels to compare")
    expect(panel(page, "How well").locator(".key")).to_have_text(["steady 1", re.compile("Hedgerow")])


def test_questions_that_expire_are_not_events(page, service, tenant):
    configure(service, tenant, label_timeout=1)
    send(service, [{"tenant": tenant, "id": 1, "advice": {"a": 1}}])
    record = until(lambda: (it := record_of(service, tenant))["expired"] and it, "the question to expire")
    visit(page, service, search=tenant)
    assert shown_time(row(page, tenant).locator("time")) == record["last_question_time"]
    listed(page).click()
    expect(row(page, "Got none in time")).to_contain_text("1")
    assert shown_time(page.locator(".heading time")) == record["last_question_time"]


def test_a_reset_is_said_and_marked_and_breaks_the_lines(page, service, tenant):
    drift(service, tenant)
    assert service.call("POST", f"/v1/tenants/{tenant}/reset").status == 200
    visit(page, service, tenant=tenant, axis="rounds")
    expect(page.locator(".verdict")).to_have_text(
        re.compile(r"It started afresh at .*, and has learned from no label since")
    )
    expect(page.locator(".figures")).to_contain_text("100%for its 300 questions in all")
    play(service, tenant, DRIFT[:50], first=300)
    configure(service, tenant, window=70)
    play(service, tenant, DRIFT[:50], first=350)
    expect(page.locator(".verdicts")).to_contain_text("Over the 100 labels")
    regret = panel(page, "Is it keeping up")
    expect(regret.locator(".remark").first).to_have_text("reset")
    marks = [float(it.get_attribute("x1").removesuffix("%")) for it in regret.locator(".mark").all()]
    pieces = regret.locator("path.own").get_attribute("d").split("M")[1:]
    before, after = ([int(x) / 10 for x in re.findall(r"(\d+),", piece)] for piece in pieces)
    first = next(it for it in service.call("GET", f"/v1/tenants/{tenant}/history").body["history"] if it.get("period"))
    changed = after[0] + (after[-1] - after[0]) * (50 - first["rounds"]) / (100 - first["rounds"])
    assert marks == pytest.approx([(before[-1] + after[0]) / 2, changed], abs=0.2)
    expect(panel(page, "Latest changes")).to_contain_text("It was reset")


def test_long_names_that_differ_late_are_told_apart_even_on_a_phone(page, service, tenant):
    tenants = [f"{tenant}/europe/production/checkout/{it}/conversion-forecast-for-next-week" for it in ("web", "app")]
    experts = [
        f"gradient-boosting-with-lags-tuned-on-{it}-using-weather-features-and-holidays" for it in ("2025", "2026")
    ]
    for name in tenants:
        play(service, name, [(dict(zip(experts, (0, 1), strict=True)), 0)] * 40)
    page.set_viewport_size(PHONE)
    visit(page, service, search=tenant)
    expect(listed(page)).to_have_text([re.compile("app"), re.compile("web")])
    assert not overflows(page)
    listed(page).first.click()
    for title in ("Experts", "Whom does it trust?"):
        expect(panel(page, title).locator(".name")).to_have_text([re.compile("2025"), re.compile("2026")])
    is_cut = "(names) => names.some((it) => it.getBoundingClientRect().right > innerWidth)"
    assert not (overflows(page) or page.locator(".name").evaluate_all(is_cut))


def test_an_expert_keeps_its_colour_and_a_phone_can_read_the_charts(page, service, tenant):
    configure(service, tenant, learner="auto")
    play(service, tenant, [(advice | {"a-poor-one": 3}, label) for advice, label in DRIFT])
    page.set_viewport_size(PHONE)
    visit(page, service, tenant=tenant)
    expect(page.locator(".chart")).to_have_count(3)
    painted = "(keys) => keys.map((it) => [it.querySelector('.name').textContent, getComputedStyle(it, '::before')])"
    colour = ".map(([name, it]) => [name, it.borderTopStyle === 'none' ? it.backgroundColor : it.borderTopColor])"
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        pairs = page.locator(".key:has(.name)").evaluate_all(painted + colour)
        assert len(pairs) == 9  # in two charts and the table
        assert len({tuple(it) for it in pairs}) == len({it[1] for it in pairs}) == 3
    boxes = page.locator(".chart text").evaluate_all("(all) => all.map((it) => it.getBoundingClientRect().toJSON())")
    assert boxes and all(it["height"] >= 12 and it["left"] >= 0 and it["right"] <= PHONE["width"] for it in boxes)
    assert not overflows(page)


def test_experts_on_trial_in_shadow_and_retired_are_shown_as_such(page, service, tenant):
    configure(service, tenant, learner="auto", shadow=["watched"])
    play(service, tenant, [({"main": 3, "former": 3}, 0)] * 300)
    assert service.call("POST", f"/v1/tenants/{tenant}/retire", {"experts": ["former"]}).status == 200
    play(service, tenant, [({"main": 3, "watched": 1}, 0)] * 40, first=300)
    send(service, [{"tenant": tenant, "id": "next", "advice": {"main": 3, "fresh": 90}}])
    visit(page, service, tenant=tenant)
    experts = panel(page, "Experts")
    expect(row(experts, "watched in shadow").locator("td")).to_have_text(["no say", "40", "1", "800% more square loss"])
    expect(row(experts, "fresh")).to_contain_text("on trial")
    expect(row(experts, "former retired").locator("td")).to_have_text([CLOCK, "300", "9", "the same square loss"])
    expect(figure(page, "Best in hindsight")).to_have_text("main")


def test_a_panel_shows_its_series_horizons_and_coverage(page, service, tenant):
    configure(service, tenant, learner="auto", quantiles=[0.1, 0.9])
    random = Random(0)
    events = rounds(tenant, [({"a": 0, "b": 0.1}, random.gauss(0, 1)) for _ in range(200)])
    for number, question in enumerate(events[::2]):
        question |= {"series": f"s{number % 5}", "horizon": 1 + 6 * (number % 2)}
    send(service, events)
    visit(page, service, tenant=tenant)
    expect(panel(page, "Series and horizons")).to_contain_text("5 series and 2 horizons")
    expect(row(panel(page, "Series and horizons"), "7 steps ahead").locator("td").first).to_have_text("100")
    coverage = record_of(service, tenant)["coverage"]
    said = panel(page, "Can its quantiles be believed?")
    expect(said).to_contain_text("should hold 80% of the labels")
    held = float(said.locator("p b").text_content().removesuffix("%"))
    assert held == pytest.approx(100 * (coverage["0.9"] - coverage["0.1"]), abs=0.51)


def test_a_router_shows_its_traffic_by_arm(page, service, tenant):
    configure(service, tenant, task="choice", learner="auto")
    events = rounds(tenant, [({"cheap": 1, "dear": 1}, None)] * 100)
    for number, label in enumerate(events[1::2]):
        del label["label"]
        label |= {"action": ("cheap", "dear")[number % 2], "propensity": 0.5, "loss": 0.1 + 0.8 * (number % 2)}
    send(service, events)
    visit(page, service, tenant=tenant)
    expect(page.locator(".verdict")).to_contain_text("The most traffic now goes to cheap")
    expect(page.locator(".verdicts")).to_contain_text("That is an estimate")
    expect(panel(page, "Where does the traffic go?").locator(".name")).to_have_text(["cheap", "dear"])
    expect(row(panel(page, "Arms (2)"), "dear").locator("td").nth(2)).to_have_text(re.compile(r"^0\.(89|9)"))


def test_a_cache_shows_its_policy_and_its_curve_by_size(page, service, tenant):
    configure(service, tenant, task="paging", cache_bytes=1000, objective="bytes")
    send(service, [{"tenant": tenant, "id": 1, "pages": list(range(12)) * 100, "sizes": [100] * 1200}])
    policy = service.call("GET", f"/v1/tenants/{tenant}/policy").body
    visit(page, service, tenant=tenant)
    expect(page.locator(".verdict")).to_contain_text(f"Use {policy['policy']} now")
    expect(page.locator(".verdicts")).to_contain_text(
        f"{policy['gain_over_lru']:.0%} fewer missed bytes than plain LRU"
    )
    expect(page.locator(".figures")).to_contain_text("LRU’s is 100%")
    expect(panel(page, "How much would").locator("tbody tr")).to_have_count(len(policy["miss_ratios"]))
    expect(row(panel(page, "What would more"), "2 kB").locator("td")).to_have_text(["0%", "1%"])
    expect(panel(page, "What would more").locator(".remark")).to_have_text(["now"])


def test_history_and_rejections_outlast_a_restart_however_they_were_sent(page, service, tenant):
    names = [f"{tenant}-{number}" for number in range(6)]  # With Kafka they lie on both workers.
    short = DRIFT[170:230]
    for name in names[1:]:
        play(service, name, short)
    for event in rounds(names[0], short):
        send(service, [event])
    drift(service, tenant)
    send(service, [{"tenant": name, "id": "bad", "advice": "timeout"} for name in (*names, tenant)], rejected=7)

    def look(name):
        visit(page, service, tenant=name, axis="rounds")
        expect(page.locator("main h1")).to_have_text(name)
        expect(panel(page, "Rejected events")).to_contain_text("invalid")
        return page.locator(".chart path").evaluate_all("(paths) => paths.map((it) => it.getAttribute('d'))")

    before = [look(name) for name in (*names, tenant)]
    assert all(it == before[0] for it in before[:6])
    assert before[-1][0].count(",") == 2 * 20  # A band has a top and a bottom at each point.
    service.stop()  # With Kafka, its shards move to the other worker.
    expect(page.locator("#trouble")).to_contain_text("cannot be reached")
    service.start()
    expect(page.locator("#trouble")).to_be_hidden()
    assert [look(name) for name in (*names, tenant)] == before


def test_a_frozen_server_is_not_called_live(page, service, tenant):
    play(service, tenant, DRIFT[:1])
    visit(page, service, tenant=tenant)
    expect(page.locator("#status")).to_have_text(re.compile("Live|Every"))
    service.process.send_signal(signal.SIGSTOP)
    try:  # It says so while its request is still open, and not only once that has timed out.
        expect(page.locator("#status")).to_have_text("Waiting")
        expect(page.locator("#trouble")).to_contain_text(
            re.compile(r"not answered yet. The figures below are from .*\d:")
        )
    finally:
        service.process.send_signal(signal.SIGCONT)
    expect(page.locator("#trouble")).to_be_hidden()
