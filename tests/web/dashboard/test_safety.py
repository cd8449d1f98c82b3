"""The dashboard with odd names, odd tenants, keys and no keys, in real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.deployment import until
from tests.support.replaying import run
from tests.support.server import Server
from tests.support.services import SHOPS
from tests.web.dashboard.browsing import (
    PHONE,
    configure,
    figure,
    listed,
    overflows,
    panel,
    play,
    row,
    send,
    sign_in,
    visit,
    watched_page,
)

HOSTILE = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "</title><svg onload=alert(1)>",
    "javascript:alert(1)",
    "=1+1",
    "a/b",
    "a\"b'",
    "a&tenant=b#c?d%2F+ e",
    "租户",
    "\u202eevil",
    "..",
    "__proto__",
    "constructor",
    "W" * 256,
]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(embedded):
    return embedded


def test_a_tenant_shows_the_figures_of_its_record_and_follows_them(page, service):
    configure(service, "acme", learner="hedge", eta=1)
    play(service, "acme", [({"gbm": 0.9, "rules": 0.1}, 1)])  # We say 0.5 and lose 0.25; gbm loses 0.01.
    send(service, [{"tenant": "acme", "id": "open", "advice": {"gbm": 1}}])
    visit(page, service, tenant="acme")
    expect(page.locator(".verdicts")).to_have_text(re.compile("trusts gbm most, with 69%.*1 label: too few to compare"))
    expect(figure(page, "Mean square loss")).to_have_text("0.25")
    expect(figure(page, "Labels received")).to_have_text("50%")
    expect(row(panel(page, "Experts (2)"), "gbm").locator("td")).to_contain_text(["69%", "1", "0.01"])

    page.get_by_text("What the words mean").click()
    play(service, "acme", [({"gbm": 0.9, "rules": 0.1}, 1)] * 38, first=1)
    send(service, [{"tenant": "acme", "id": "bad", "advice": {"gbm": "oops"}}], rejected=1)
    expect(panel(page, "Rejected events")).to_contain_text("advice.gbm: must be a number")
    expect(figure(page, "Labels received")).to_have_text("97.5%")
    expect(page.get_by_text("A proven ceiling on the regret")).to_be_visible()  # New panels fold nothing up.
    expect(page.get_by_text("What the words mean")).to_be_focused()


def test_hostile_names_stay_text(page, service):
    for name in HOSTILE:
        play(service, name, [({name: 1, "plain": 0}, 1)] * 30)
        send(service, [{"tenant": name, "id": name, "advice": {name: "text"}}], rejected=1)
    page.set_viewport_size(PHONE)
    for name in HOSTILE:
        shown = name if len(name) < 50 else f"{name[:24]}…{name[-24:]}"
        visit(page, service, search=name)
        expect(listed(page)).to_have_text([shown])
        assert not overflows(page)
        listed(page).click()
        expect(figure(page, "Trusts now")).to_have_text(shown)
        assert page.locator("main h1").text_content() == name
        assert shown in panel(page, "Whom does it trust?").locator(".name").all_text_contents()
        assert f"advice.{name[:60]}" in panel(page, "Rejected events").text_content()
        assert page.locator("main script, main img, main [onload], main a:not([href^='#'])").count() == 0
        assert not overflows(page)


def test_a_key_shows_its_own_tenants_and_leaves_nothing_when_forgotten(page, service):
    for tenant in ("shop-1", "bank"):
        play(service, tenant, [({"a": 1}, 1)])
    send(service, [{"tenant": "bank", "id": 5, "advice": "secret"}], rejected=1)
    visit(page, service, key="not-the-right-one")
    expect(page.get_by_text("does not know that key")).to_be_visible()
    sign_in(page, "ключ")
    expect(page.get_by_text("only ASCII")).to_be_visible()
    sign_in(page, SHOPS)
    expect(listed(page)).to_have_text(["shop-1"])
    page.reload()
    expect(listed(page)).to_have_text(["shop-1"])
    assert "bank" not in page.content()
    visit(page, service, tenant="bank")
    expect(page.locator("main")).to_contain_text("does not reach 'bank'")
    visit(page, service, tenant="shop-2")
    expect(page.locator("main")).to_contain_text("no such tenant")
    visit(page, service, sort="colour")
    expect(page.locator("main")).to_contain_text("sort: give one of")

    page.get_by_role("button", name="Forget key").click()
    expect(page.get_by_label("API key")).to_be_visible()
    expect(page.locator("main")).to_be_empty()
    assert page.evaluate("() => sessionStorage.length + localStorage.length + document.cookie.length") == 0


@pytest.mark.parametrize("path", ["/view/overview", "/view/tenant?tenant=acme"])
def test_a_screen_needs_a_key(service, path):
    assert service.call("GET", path, key="").status == 401


def test_many_experts_are_summed_up_and_can_be_found(page, service):
    configure(service, "crowd", learner="hedge", eta=50)
    advice = {f"model-{n}": n / 4095 for n in range(4096)}
    play(service, "crowd", [(advice, 1)] * 12)
    visit(page, service, tenant="crowd")
    experts = panel(page, "Experts (4,096)")
    expect(experts).to_contain_text("And 4,084 more")
    expect(experts.get_by_role("row").nth(1)).to_contain_text("model-4095 most trusted")
    expect(panel(page, "Whom does it trust?").locator(".key").last).to_contain_text("others")
    page.get_by_label("Find an expert").fill("MODEL-1234")
    expect(experts.locator("tbody .name")).to_have_text(["model-1234"])


@pytest.mark.parametrize(
    ("settings", "question", "label", "said"),
    [
        ({"window": 7}, None, None, "Nothing has been learned yet"),
        ({"task": "paging"}, None, None, "No accesses have arrived"),
        ({"window": 8}, {"advice": {"a": 1}}, None, "No label has arrived"),
        ({"window": 8}, None, 1, "none has met its question"),
        ({"label_hold": "1h"}, {"advice": {"a": 1}}, 1, "are held until"),
        ({"window": 9}, {"advice": {"a": 1}}, 1, "the same square loss as a"),
        ({"window": 9}, {"advice": {"a": 1, "b": 1}}, 1, "No single expert leads"),
        ({"window": 9}, {"advice": {"a": 1, "b": 2}, "weight": 0}, 1, "all had the weight 0"),
        ({"window": 10}, {"advice": {"a": 1e40, "b": 3e40}}, 1e40, "more square loss in total than a"),
        ({"window": 10}, {"advice": {"a": 1e-160, "b": 3e-160}}, 0, "that both were scored on"),
        ({"learner": "perceptron"}, {"features": {"free": 1}}, 0, "no experts to compare with"),
        ({"learner": "particle-cluster"}, {"features": {"x": 1}}, None, "learned from 40 points"),
    ],
)
def test_awkward_tenants_are_put_into_words(page, service, settings, question, label, said):
    configure(service, said, **settings)
    parts = [it for it in (question, label is not None and {"label": label}) if it]
    if parts:
        send(service, [{"tenant": said, "id": id} | part for id in range(40) for part in parts])
    visit(page, service, search=said)
    listed(page).click()
    expect(page.locator(".verdicts, .verdict").first).to_contain_text(said)


def test_with_no_keys_it_opens_at_once_and_says_how_to_begin(browser, tmp_path):
    with Server(tmp_path) as server, watched_page(browser, server) as page:
        page.goto(server.url)
        expect(page.locator("pre")).to_contain_text(f"curl {server.url}/v1/questions")
        play(server, "acme", [({"a": 1}, 1)])
        expect(listed(page)).to_have_text(["acme"])


def test_the_browser_refuses_text_as_markup(browser, service):
    page = browser.new_page()
    assert "default-src 'none'" in page.goto(service.url).headers["content-security-policy"]
    attempt = "() => { try { document.body.innerHTML = '<b>x</b>' } catch (error) { return error.name } }"
    assert page.evaluate(attempt) == "TypeError"
    page.close()


@pytest.mark.parametrize("name", ["views.py", "..%2Fviews.py", "nothing.js"])
def test_only_its_own_files_are_served(service, name):
    assert service.call("GET", f"/static/{name}").status == 404


def test_a_finding_shows_in_the_overview_and_in_full_for_the_tenant(page, service):
    send(service, [{"tenant": "ill", "id": id, "advice": {"a": 1, "<b>broken</b>": 1e300}} for id in range(100)])
    play(service, "illustrious", [({"a": 1}, 1)])
    visit(page, service, search="ill")
    expect(row(page, "illustrious")).to_contain_text("ok")
    row(page, "Unusable advice").get_by_role("link").click()
    [finding] = service.call("GET", "/v1/tenants/ill").body["health"]
    expect(panel(page, "Needs attention")).to_contain_text(finding["detail"])
    assert "<b>broken</b>" in finding["detail"]


def test_a_quarantined_tenant_is_named_everywhere_and_can_be_deleted(browser, tmp_path):
    with Server(tmp_path, module="tests.web.plugged") as server:
        configure(server, "lost", learner="plug-in")
        play(server, "lost", [({"a": 1}, 1)])
    with Server(tmp_path) as server, watched_page(browser, server) as page:
        refused = server.call("POST", "/v1/questions", {"tenant": "lost", "id": 9, "advice": {"a": 1}})
        assert (refused.status, refused.body["reason"]) == (409, "quarantined")
        series = b'hedgerow_tenant_health{code="quarantined",tenant="lost"} 1.0'
        until(lambda: series in server.call("GET", "/metrics").body, "the series")
        assert "quarantined" in run("tenants", "list", "--url", server.url).out
        assert re.search("Health: quarantined: .*plug-in", run("tenants", "show", "lost", "--url", server.url).out)
        page.goto(server.url)
        row(page, "Quarantined").get_by_role("link").first.click()
        expect(panel(page, "Needs attention")).to_contain_text("plug-in")
        assert run("tenants", "delete", "lost", "--url", server.url).status == 0
