"""Drives the dashboard in real Chromium."""

import re
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.support.deployment import until

PHONE = {"width": 360, "height": 740}
expect.set_options(timeout=60_000)


@contextmanager
def watched_page(browser, server):
    """A page that must throw nothing, open no dialog, break no policy and ask only its server, with no key in URLs."""
    page, faults = browser.new_page(timezone_id="UTC"), []

    def is_allowed(url):
        return url.startswith(f"{server.url}/") and not (server.key and server.key in url)

    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda line: re.search("Failed to (load resource|fetch)", line.text) or faults.append(line.text))
    page.on("request", lambda it: is_allowed(it.url) or faults.append(it))
    page.on("response", lambda it: it.status != 500 or faults.append(server.log()[-3000:]))
    try:
        yield page
        assert not re.search(r"NaN|undefined|\[object|Infinity|\bnan\b|\bNone\b", page.content())
    finally:
        page.close()
        assert faults == []


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Open").click()


def visit(page, server, key=None, **place):
    is_first = page.url == "about:blank"
    page.goto(f"{server.url}/#{urlencode(place)}")
    if is_first:
        sign_in(page, key or server.key)


def panel(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title))


def figure(page, title):
    return page.locator(".figures section", has=page.get_by_role("heading", name=title, exact=True)).locator("strong")


def row(within, name):
    return within.locator("tbody tr").filter(has_text=name)


def listed(page):
    return page.get_by_role("region", name="Tenants").locator("tbody th a")


def overflows(page):
    return page.evaluate("() => document.documentElement.scrollWidth > innerWidth")


def send(server, events, rejected=0):
    """Events of any kinds, in order. While shards move, a request is sent again."""

    def post(some):
        return until(lambda: (it := server.call("POST", "/v1/events", some)).status != 503 and it, "an answer")

    answers = [post(events[at : at + 1000]) for at in range(0, len(events), 1000)]
    assert {it.status for it in answers} == {200}, answers[-1].body
    assert sum(int(it.headers["Hedgerow-Rejected"]) for it in answers) == rejected, answers[-1].body[:3]


def rounds(tenant, plays, first=0):
    """The events for (advice, label) pairs."""
    return [
        {"tenant": tenant, "id": id} | fields
        for id, (advice, label) in enumerate(plays, first)
        for fields in ({"advice": advice}, {"label": label})
    ]


def play(server, tenant, plays, first=0):
    send(server, rounds(tenant, plays, first))


def configure(server, tenant, **settings):
    answer = server.call("PUT", f"/v1/tenants/-?{urlencode({'tenant': tenant})}", settings)
    assert answer.status == 200, answer.body
