"""The dashboard, in real Chromium, on a real server."""

import re
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.deployment import until
from tests.support.programs import need
from tests.support.replaying import run
from tests.support.server import Server

ADMIN, SHOPS = "admin-key-for-the-test", "shops-key-for-the-test"
KEYS = '[[http.keys]]\nname = "shops"\nenv = "SHOPS_KEY"\ntenants = ["shop-*"]'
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
    "-",
    "__proto__",
    "constructor",
    "W" * 256,
]
expect.set_options(timeout=30_000)
pytestmark = pytest.mark.slow


def send(server, route, events):
    answer = server.call("POST", f"/v1/{route}", events)
    assert (answer.status, answer.headers["Hedgerow-Rejected"]) == (200, "0"), answer.body


def play(server, tenant, advice, labels, first=0):
    ids = [{"tenant": tenant, "id": first + number} for number in range(len(labels))]
    for id, label in zip(ids, labels, strict=True):
        send(server, "questions", [id | {"advice": advice}])
        send(server, "labels", [id | {"label": label}])


def configure(server, tenant, **settings):
    assert server.call("PUT", f"/v1/tenants/-?{urlencode({'tenant': tenant})}", settings).status == 200


def until_charted(server, tenant):
    """Until the present record is published, and so is a point of the history."""
    label = f'hedgerow_tenant_rounds_total{{tenant="{tenant}"}}'
    rounds = server.call("GET", f"/v1/tenants/{tenant}").body["rounds"]
    until(lambda: f"{label} {rounds}.0" in server.call("GET", "/metrics").body.decode(), "the regret record")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium", "chromium-browser", "google-chrome"))


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    env = {"HEDGEROW_ADMIN_KEY": ADMIN, "SHOPS_KEY": SHOPS}
    config = f"[http]\nmetric_tenants = 2000\n{KEYS}"
    with Server(tmp_path_factory.mktemp("dashboard"), config=config, env=env, key=ADMIN) as running:
        yield running


@contextmanager
def watched_page(browser, server):
    """A page that must throw nothing, open no dialog, break no policy and ask only its server, with no key in URLs."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda line: re.search("Failed to (load resource|fetch)", line.text) or faults.append(line.text))
    page.on("request", lambda it: (it.url.startswith(f"{server.url}/") and "-key-" not in it.url) or faults.append(it))
    try:
        yield page
        assert not re.search(r"NaN|undefined|\[object|Infinity", page.content())
        assert faults == []
    finally:
        page.close()


@pytest.fixture
def page(browser, server):
    with watched_page(browser, server) as opened:
        yield opened


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Open").click()


def visit(page, server, key=ADMIN, **place):
    page.goto(f"{server.url}/#{urlencode(place)}")
    sign_in(page, key)


def panel(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title))


def figure(page, title):
    return page.locator(".figures section", has=page.get_by_role("heading", name=title, exact=True)).locator("strong")


def overflows(page):
    return page.evaluate("() => document.documentElement.scrollWidth > innerWidth")


def test_a_tenant_shows_the_figures_of_its_record_and_follows_them(page, server):
    configure(server, "acme", learner="hedge", eta=1)
    play(server, "acme", {"gbm": 0.9, "rules": 0.1}, [1])  # We say 0.5 and lose 0.25; gbm loses 0.01.
    send(server, "questions", [{"tenant": "acme", "id": "open", "advice": {"gbm": 1}}])
    server.call("POST", "/v1/questions", {"tenant": "acme", "id": "bad", "advice": {"gbm": "oops"}})
    until_charted(server, "acme")
    visit(page, server, prefix="acme")
    page.get_by_role("link", name="acme").click()

    expect(page.locator(".verdict")).to_contain_text("2,400% more error than those of gbm")
    expect(figure(page, "Best expert")).to_have_text("gbm")
    expect(figure(page, "Regret")).to_have_text("0.24")
    expect(figure(page, "Labels received")).to_have_text("50%")
    expect(figure(page, "Cost of delay")).to_have_text("none")
    expect(panel(page, "Experts (2)").get_by_role("row").nth(1)).to_have_text("gbm best69%0.01")
    expect(panel(page, "Recently rejected")).to_contain_text("advice.gbm: must be a number")

    page.get_by_text("What the words mean").click()
    play(server, "acme", {"gbm": 0.9, "rules": 0.1}, [1, 1, 1], first=1)
    expect(figure(page, "Labels received")).to_have_text("80%")
    expect(page.get_by_text("A proven ceiling on the regret")).to_be_visible()  # A refresh folds nothing up.
    heights = {
        line: [float(spot.split(",")[1]) for spot in page.locator(f"polyline.{line}").get_attribute("points").split()]
        for line in ("regret", "bound")
    }
    assert heights["regret"][0] > heights["regret"][-1] > heights["bound"][-1]  # The y axis points down.
    expect(panel(page, "Whom does it trust?").locator(".key")).to_have_text(["gbm", "rules"])


def test_hostile_names_stay_text(page, server):
    for first in (0, 1):
        for name in HOSTILE:
            play(server, name, {name: 1, "plain": 0}, [1], first)
        play(server, "zz-last", {"a": 1}, [1], first)
        until_charted(server, "zz-last")
    visit(page, server)
    page.set_viewport_size({"width": 390, "height": 800})
    for name in HOSTILE:
        server.call("POST", "/v1/questions", {"tenant": name, "id": name, "advice": {name: "text"}})
        page.get_by_label("Name starts with").fill(name)
        page.locator("td a").filter(has_text=re.compile(f"^{re.escape(name).replace('/', '[/]')}$")).click()
        expect(figure(page, "Best expert")).to_have_text(name)
        assert page.locator("h1 bdi").text_content() == name
        assert name in panel(page, "Whom does it trust?").locator(".key").all_text_contents()
        assert f"advice.{name[:60]}" in panel(page, "Recently rejected").text_content()
        assert page.locator("main script, main img, main [onload]").count() == 0
        assert "NaN" not in page.content()
        assert not overflows(page)
        page.get_by_role("link", name="All tenants").click()


def test_a_key_shows_its_own_tenants_and_leaves_nothing_when_forgotten(page, server):
    for tenant in ("shop-1", "bank"):
        play(server, tenant, {"a": 1}, [1])
    visit(page, server, key="not-the-right-one")
    expect(page.get_by_text("does not know that key")).to_be_visible()
    sign_in(page, "ключ")
    expect(page.get_by_text("only ASCII")).to_be_visible()
    sign_in(page, SHOPS)
    expect(page.locator("td a")).to_have_text(["shop-1"])
    page.reload()
    expect(page.locator("td a")).to_have_text(["shop-1"])
    page.goto(f"{server.url}/#tenant=bank")
    expect(page.locator("main")).to_contain_text("does not reach 'bank'")
    page.goto(f"{server.url}/#tenant=shop-2")
    expect(page.locator("main")).to_contain_text("no such tenant")

    page.get_by_role("button", name="Forget key").click()
    expect(page.get_by_label("API key")).to_be_visible()
    expect(page.locator("main")).to_be_empty()
    assert page.evaluate("() => sessionStorage.length + localStorage.length + document.cookie.length") == 0


def test_many_tenants_come_a_page_at_a_time(page, server):
    send(server, "questions", [{"tenant": f"many-{n:04}", "id": 1, "advice": {"a": 1}} for n in range(1000)])
    visit(page, server, prefix="many-")
    names = page.locator("td a")
    expect(names).to_have_text([f"many-{n:04}" for n in range(25)])
    page.get_by_role("link", name="Next page").click()
    expect(names.first).to_have_text("many-0025")
    page.get_by_label("Name starts with").press("End")
    page.keyboard.type("099", delay=100)  # The box keeps the focus through each refresh.
    expect(names).to_have_text([f"many-{n:04}" for n in range(990, 1000)])
    page.keyboard.type("x")
    expect(page.locator("main")).to_contain_text("No tenant’s name starts with that")


def test_many_experts_are_summed_up_and_can_be_found(page, server):
    configure(server, "crowd", learner="hedge", eta=50)
    advice = {f"model-{n}": n / 4095 for n in range(4096)}
    for first in (0, 1):
        play(server, "crowd", advice, [1], first)
        until_charted(server, "crowd")
    visit(page, server, tenant="crowd")
    experts = panel(page, "Experts (4,096)")
    expect(experts).to_contain_text("And 4,084 more")
    expect(experts.get_by_role("row").nth(1)).to_contain_text("model-4095 best")
    expect(panel(page, "Whom does it trust?").locator(".key").last).to_have_text("others")
    page.get_by_label("Find an expert").fill("MODEL-1234")
    expect(experts.locator("tbody .name")).to_have_text(["model-1234"])


def test_a_paging_tenant_with_sizes_shows_bytes_and_what_memory_would_buy(page, server):
    configure(server, "cdn", task="paging", cache_bytes=1000, objective="bytes")
    send(server, "accesses", [{"tenant": "cdn", "id": 1, "pages": list(range(12)) * 100, "sizes": [100] * 1200}])
    visit(page, server, tenant="cdn")
    expect(page.locator(".verdict")).to_contain_text("fewer missed bytes than plain LRU")
    expect(panel(page, "What would more").locator("tbody tr").nth(3)).to_contain_text("2,000 bytes0%1%")


def test_a_paging_tenant_shows_its_policy(page, server):
    configure(server, "db", task="paging", cache_size=100)
    send(server, "accesses", [{"tenant": "db", "id": 1, "pages": [n % 120 for n in range(20_000)]}])
    policy = server.call("GET", "/v1/tenants/db/policy").body
    visit(page, server, tenant="db")
    expect(page.locator(".verdict")).to_contain_text(f"Use {policy['policy']} now")
    expect(page.locator(".verdict")).to_contain_text(f"{policy['gain_over_lru']:.0%} fewer misses than plain LRU")
    expect(page.locator(".figures")).to_contain_text("LRU’s is 100%")
    expect(panel(page, "How often").locator("tbody tr")).to_have_count(len(policy["miss_ratios"]))


@pytest.mark.parametrize(
    ("settings", "question", "label", "said"),
    [
        ({"window": 7}, None, None, "Nothing has been learned yet"),
        ({"task": "paging"}, None, None, "No page accesses"),
        ({"window": 8}, {"advice": {"a": 1}}, None, "No label has arrived"),
        ({"window": 9}, {"advice": {"a": 1}}, 1, "no more error than those of a"),
        ({"window": 10}, {"advice": {"a": 1e40, "b": 3e40}}, 1e40, "1e+80 more error"),
        ({"learner": "perceptron"}, {"features": {"free": 1}}, 0, "no experts to compare with"),
        ({"learner": "particle-cluster"}, {"features": {"x": 1}}, None, "learned from 1 point"),
    ],
)
def test_awkward_tenants_are_put_into_words(page, server, settings, question, label, said):
    address = {"tenant": said, "id": 1}
    configure(server, said, **settings)
    if question:
        send(server, "questions", [address | question])
    if label is not None:
        send(server, "labels", [address | {"label": label}])
    visit(page, server, tenant=said)
    expect(page.locator(".verdict")).to_contain_text(said)


def test_with_no_keys_it_opens_at_once_and_rides_out_a_restart(browser, tmp_path):
    with Server(tmp_path) as server, watched_page(browser, server) as page:
        page.goto(server.url)
        expect(page.locator("pre")).to_contain_text(f"curl {server.url}/v1/questions")
        play(server, "acme", {"a": 1}, [1])
        expect(page.locator("td a")).to_have_text(["acme"])
        server.stop()
        expect(page.locator("#trouble")).to_contain_text("cannot be reached")
        server.start()
        expect(page.locator("#status")).to_have_text("Live")
        expect(page.locator("#trouble")).to_be_hidden()


def test_the_browser_refuses_text_as_markup(browser, server):
    page = browser.new_page()
    assert "default-src 'none'" in page.goto(server.url).headers["content-security-policy"]
    attempt = "() => { try { document.body.innerHTML = '<b>x</b>' } catch (error) { return error.name } }"
    assert page.evaluate(attempt) == "TypeError"
    page.close()


@pytest.mark.parametrize("name", ["__init__.py", "..%2Fmetrics.py", "nothing.js"])
def test_only_its_own_files_are_served(server, name):
    assert server.call("GET", f"/static/{name}").status == 404


def test_health_shows_in_the_overview_and_for_the_tenant(page, server):
    advice = {"a": 1, "<b>broken</b>": 1e300}
    send(server, "questions", [{"tenant": "ill", "id": id, "advice": advice} for id in range(100)])
    play(server, "illustrious", {"a": 1}, [1])
    visit(page, server, prefix="ill")
    expect(page.get_by_role("row", name="illustrious")).to_contain_text("ok")
    page.get_by_role("row", name="Unusable advice").get_by_role("link").click()
    [finding] = server.call("GET", "/v1/tenants/ill").body["health"]
    expect(panel(page, "Needs attention")).to_contain_text(finding["detail"])
    assert "<b>broken</b>" in finding["detail"]


def test_an_expert_in_shadow_is_compared_on_its_own_questions(page, server):
    configure(server, "shaded", shadow=["new"])
    play(server, "shaded", {"old": 3}, [0])
    play(server, "shaded", {"old": 3, "new": 1}, [0, 0], first=1)
    visit(page, server, tenant="shaded")
    expect(panel(page, "In shadow").locator("td")).to_have_text(["new", "2", "2", "18"])
    expect(panel(page, "Experts (2)")).to_contain_text("new in shadow")


def test_a_quarantined_tenant_is_named_everywhere_and_can_be_deleted(browser, tmp_path):
    with Server(tmp_path, module="tests.web.plugged") as server:
        configure(server, "lost", learner="plug-in")
        play(server, "lost", {"a": 1}, [1])
    with Server(tmp_path) as server, watched_page(browser, server) as page:
        refused = server.call("POST", "/v1/questions", {"tenant": "lost", "id": 9, "advice": {"a": 1}})
        assert (refused.status, refused.body["reason"]) == (409, "quarantined")
        series = b'hedgerow_tenant_health{code="quarantined",tenant="lost"} 1.0'
        until(lambda: series in server.call("GET", "/metrics").body, "the series")
        assert "quarantined" in run("tenants", "list", "--url", server.url).out
        assert re.search("Health: quarantined: .*plug-in", run("tenants", "show", "lost", "--url", server.url).out)
        page.goto(server.url)
        page.get_by_role("row", name="Quarantined").get_by_role("link").click()
        expect(panel(page, "Needs attention")).to_contain_text("plug-in")
        assert run("tenants", "delete", "lost", "--url", server.url).status == 0
