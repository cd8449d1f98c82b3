"""The index of tenants agrees with their records, whatever has happened to the engine."""

import random
from collections import Counter
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.display.comparisons import against_best, gap
from hedgerow.engine.history import index, overview
from hedgerow.engine.storage.checkpoints import Checkpoints
from hedgerow.events.listing import Selection, Sort
from hedgerow.learners.draws import tenant_code
from hedgerow.model.model import Model
from tests.support.driving import DAY, HOUR, SECOND, Driver, control, label, question

GRAVEST_FIRST = ["quarantined", "labels_stalled", "unmatched_labels", "rejections", "unknown_fields"]


def select(driver, most=1000, scope=("*",), **given):
    found = driver.engine.views.ranks(selection := Selection(**given), scope, most)
    return found | {"ranks": sorted(found["ranks"], reverse=selection.reverses_names)}


def names(driver, **given):
    return [name for _, name in select(driver, **given)["ranks"]]


def rounds(tenant, ids):
    return [event for id in ids for event in (question(id, tenant=tenant), label(id, id % 3 / 2, tenant))]


@pytest.fixture
def loads(monkeypatch):
    """The names of the tenants that are read from the store."""
    read, restore = [], Checkpoints.restore
    monkeypatch.setattr(Checkpoints, "restore", lambda self, it: (read.append(it.tenant.name), restore(self, it)))
    return read


def test_attention_comes_first_and_follows_the_clock_while_nothing_changes():
    driver = Driver()
    driver.send(*rounds("calm", range(12)), *rounds("stopped", range(12)), *rounds("Sloppy", range(2)))
    driver.send(*(question(id, tenant="stopped") for id in range(12, 40)), question(9, {}, "Sloppy"))
    assert names(driver, sort="attention", descending=True) == ["Sloppy", "calm", "stopped"]
    driver.wait(5 * SECOND)
    assert not driver.result.changes
    assert names(driver, sort="attention", descending=True) == ["stopped", "Sloppy", "calm"]
    assert "28 questions have come in 5 s" in driver.engine.views.record("stopped")["health"][0]["detail"]
    assert select(driver, health="ok")["counts"] == {"all": 3, "attention": 2, "labels_stalled": 1, "rejections": 1}
    driver.wait(HOUR)
    assert names(driver, health="any") == ["stopped"] and not driver.engine.views.record("Sloppy")["health"]


def test_a_search_finds_text_anywhere_in_any_case_within_the_scope():
    driver = Driver()
    driver.send(*(question(1, tenant=name) for name in ("eu-STRASSE", "Straße-7", "a.b", "axb", "us-1", "us")))
    assert names(driver, search="strasse") == ["Straße-7", "eu-STRASSE"] and names(driver, search=".") == ["a.b"]
    assert names(driver, search="S", scope=("eu-*", "us")) == ["eu-STRASSE", "us"]
    assert select(driver, scope=())["total"] == select(driver, task="paging")["total"] == 0


def test_after_a_restart_only_the_tenants_whose_rows_were_not_stored_are_read(loads):
    driver = Driver()
    driver.send(*(question(1, tenant=f"t{n:03}") for n in range(200)))
    driver.send(label(1, tenant="t150"), control("delete", "t007"))
    driver.send(*rounds("t020", [2, 3]), question(1, tenant="new"), publish=False)
    driver.restart()
    found = select(driver, 2, sort="rounds", descending=True)
    assert (found["ranks"], found["total"], found["unindexed"]) == ([(-2, "t020"), (-1, "t150")], 200, 0)
    assert sorted(loads) == ["new", "t020", "t150"]


def test_state_with_no_index_is_listed_at_once_and_indexed_a_part_at_a_time(monkeypatch, loads):
    monkeypatch.setattr(overview, "READ_AT_ONCE", 70)
    driver = Driver()
    driver.send(*(question(1, tenant=f"t{n:03}") for n in range(200)), question(2, {}, "t199"))
    driver.store.write({key: None for key in driver.store.entries if key[:1] == b"i"})
    driver.restart()
    found = select(driver)
    assert (found["total"], found["unindexed"], len(loads)) == (200, 130, 70)
    driver.wait(SECOND)
    driver.wait(SECOND)
    assert len(loads) == 200 and names(driver, health="rejections") == ["t199"]


def test_a_quarantine_is_listed_until_it_is_mended():
    driver = Driver()
    driver.send(*(question(1, tenant=f"t{n}") for n in range(70)))
    sound = driver.store.entries[key := b"t" + tenant_code("t5").to_bytes(8)]
    for value, listed in ((sound + b"!", ["t5"]), (sound, [])):
        driver.store.entries[key] = value
        driver.restart()
        driver.send(*(label(1, tenant=f"t{n}") for n in range(70) if listed))
        assert names(driver, health="quarantined") == listed


def test_the_stored_index_stays_in_proportion_and_goes_with_the_last_tenant(monkeypatch):
    monkeypatch.setattr(index, "FEWEST", 4)
    monkeypatch.setattr(index, "MOST", 8)
    driver, tenants = Driver(), list("abcde")
    for id in range(40):
        driver.send(*(question(id, tenant=name) for name in tenants))
        assert 0 < sum(key[:1] == b"i" for key in driver.store.entries) <= 8
    driver.send(*(control("delete", name) for name in tenants))
    assert not [key for key in driver.store.entries if key[:1] in b"hij"]


def test_the_gap_is_that_to_the_closest_rival_even_if_it_has_missed_rounds():
    driver = Driver()
    for id in range(120):
        advice = {"steady": 0.8, "poor": 0} | ({"part-time": 0.99} if id % 4 == 1 else {})
        driver.send(question(id, advice), label(id, 1), publish=False)
    ((value, _),) = select(driver, sort="gap")["ranks"]
    assert against_best(driver.record()).rival == "part-time" and value == pytest.approx(gap(driver.record()))


def test_a_record_that_cannot_be_indexed_stops_nothing(monkeypatch):
    report = Model.report
    monkeypatch.setattr(Model, "report", lambda self: report(self) | {"health": [{"code": "a plug-in's own"}]})
    driver = Driver()
    driver.send(question(1))
    assert driver.regret["acme"] and names(driver) == ["acme"] and select(driver)["unindexed"] == 1


def figure(record, sort):
    times = [record[field] for field in ("last_question_time", "last_label_time") if record[field]]
    codes = {finding["code"] for finding in record["health"]}
    return {
        "name": 0,
        "attention": sum(2**-place for place, code in enumerate(GRAVEST_FIRST) if code in codes),
        "rounds": record["rounds"],
        "pending": record["pending"],
        "last_event": max(times, default=None),
        "last_label": record["last_label_time"],
        "gap": gap(record),
    }[sort]


@pytest.mark.slow
@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.sampled_from([3, 64]))
def test_every_order_agrees_with_the_records_through_restarts_and_deletions(seed, fewest):
    draws, driver, ids = random.Random(seed), Driver(), iter(range(10**6))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index, "FEWEST", fewest)
        patch.setattr(index, "MOST", 5)
        for _ in range(40):
            events = []
            for name in draws.sample("abcdefGHI", draws.randrange(5)):
                some = [next(ids) for _ in range(draws.choice([1, 12, 35]))]
                events += draws.choice(
                    [
                        *[rounds(name, some)] * 3,
                        [question(id, tenant=name) for id in some],
                        [label(id, tenant=name) for id in some],
                        [question(some[0], {}, name), question(some[0], tenant=name, wieght=2)],
                        [control(draws.choice(["delete", "reset"]), name)],
                    ]
                )
            driver.now += draws.choice([1, SECOND, HOUR // 2, DAY // 4])
            driver.send(*events, publish=draws.random() < 0.7)
            if draws.random() < 0.3:
                driver.restart()
                driver.wait(0)
            if draws.random() < 0.3:
                assert_agrees(driver, draws.choice(get_args(Sort)), draws.random() < 0.5)


def assert_agrees(driver, sort, descending):
    records = list(driver.engine.views.records(driver.engine.tenants()).values())
    sign, figures = -1 if descending else 1, {record["tenant"]: figure(record, sort) for record in records}
    expected = sorted(figures, key=lambda name: (figures[name] is None, sign * (figures[name] or 0), name))
    listed, after = [], None
    while (found := select(driver, 2, sort=sort, descending=descending, after=after))["ranks"]:
        assert (found["offset"], found["total"]) == (len(listed), len(records))
        listed, after = listed + [name for _, name in found["ranks"]], found["ranks"][-1]
    assert listed == (expected[::-1] if descending and sort == "name" else expected)
    codes = Counter(finding["code"] for record in records for finding in record["health"])
    assert found["counts"] == {**codes, "all": len(records), "attention": sum(bool(it["health"]) for it in records)}
