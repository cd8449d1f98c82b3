"""A tenant's curves are stored state: true, bounded, marked, and the same however events were batched."""

import json
import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine.history import curves
from hedgerow.events.replies import Details, History
from hedgerow.learners.draws import tenant_code
from tests.support.driving import DAY, HOUR, SECOND, START, Driver, control, label, question

MINUTE = 60 * SECOND


def drifting(count, first=0, tenant="acme"):
    """The expert `early` is right for 150 rounds, and `late` after that."""
    for id in range(first, first + count):
        yield question(id, {"early": id % 2, "late": 1 - id % 2, "flat": 0.5}, tenant)
        yield label(id, id % 2 if id < 150 else 1 - id % 2, tenant)


def history(driver, tenant="acme"):
    found = driver.engine.views.history(tenant)
    History.model_validate_json(json.dumps(found, allow_nan=False))
    return found


def stored(driver, tenant="acme"):
    return {key: it for key, it in driver.store.entries.items() if key[:9] == b"h" + tenant_code(tenant).to_bytes(8)}


def assert_is_record(point, record):
    assert point.keys() >= {"tenant", "time", "rounds", "loss", "regret", "bound", "weights", "expert_losses"}
    for field, value in point.items():
        exact = field != "weights"
        assert (record.get(field, False) if exact else pytest.approx(record[field], abs=1e-6)) == value, field


def test_one_list_gives_the_records_that_single_events_gave_and_they_outlast_a_restart():
    events, together, singly, records = list(drifting(300)), Driver(), Driver(), {}
    times = [START + 10 * place for place in range(len(events))]
    together.send(*events, times=times)
    for event, time in zip(events, times, strict=True):
        singly.send(event, times=[time], publish=False)
        records.setdefault(singly.record()["rounds"], singly.record())
    together.restart()
    points = history(together)["history"]
    assert history(together) == history(singly) and [it["rounds"] for it in points] == [2, *range(16, 301, 16), 300]
    for point in points:
        assert_is_record(point, records[point["rounds"]])
    assert points[9]["weights"]["early"] > 0.9 and points[-1]["weights"]["late"] > 0.5


@pytest.mark.parametrize(
    ("own", "advice", "truth"),
    [
        ({"task": "classes"}, lambda r: {"a": r.choice("xy"), "b": "x"}, lambda r: {"label": r.choice("xxy")}),
        ({"loss": "zero-one"}, lambda r: {"a": r.randrange(2), "b": 1}, lambda r: {"label": r.randrange(2)}),
        ({"shadow": ["b"]}, lambda r: {"a": 0, "b": 1, r.choice("cd"): 2}, lambda r: {"label": r.random()}),
        ({"learner": "hedge"}, lambda r: {f"e{n}": n + r.random() for n in range(40)}, lambda r: {"label": 30}),
        ({"task": "choice"}, lambda r: {"a": "a", "b": "b", "c": "c"}, lambda r: {"loss": r.random()}),
    ],
    ids=["classes", "zero-one", "sleepers", "many experts", "contextual router"],
)
@pytest.mark.slow
def test_a_point_is_the_record_of_its_time_for_every_task(own, advice, truth):
    driver, draws, records = Driver(defaults=own), random.Random(1), {}
    more = {"features": {"size": 1.5}} if own.get("task") == "choice" else {"weight": 2}
    for id in range(45):
        driver.send(question(id, advice(draws), **more), {"tenant": "acme", "id": id, **truth(draws)})
        records[id + 1] = driver.engine.views.history("acme")["history"][-1]
    points = history(driver)["history"]
    assert len(points) == 4 and len(points[0]["weights"]) <= 21
    for point in points:
        assert_is_record(point, records[point["rounds"]])


@st.composite
def streams(draw):
    """Three tenants, one of them paging, with pauses, late and missing labels, new experts and control events."""
    draws, events, time = random.Random(draw(st.integers(0, 999))), [], START
    changes = [
        {"action": "reset"},
        {"action": "retire", "experts": ["b"]},
        {"action": "configure", "settings": {"learner": "hedge"}},
        {"action": "configure", "settings": {"label_hold": 2}},
        {"action": "configure", "settings": {"default_label": 0, "label_timeout": 30}},
    ]
    for id in range(draw(st.integers(30, 90))):
        tenant = draws.choice(["acme", "acme", "acme", "other"])
        step = [question(id, {"a": draws.random(), "b": 0.3, f"c{id // 25}": 0.9}, tenant)]
        step += [label(id, draws.random(), tenant)] * (draws.random() < 0.9)
        step += [{"tenant": tenant, **draws.choice(changes)}] * (draws.random() < 0.05)
        step += [{"tenant": "disk", "id": id, "pages": draws.choices(range(30), k=20)}]
        for event in step:
            events.append((event, time := time + draws.choice([0, 0, 1, 50, SECOND, SECOND, 20 * SECOND, HOUR // 3])))
    return events, sorted(draw(st.sets(st.integers(1, len(events) - 1), max_size=12)))


def without_waiting_counts(found):
    """A question that expires is counted when the engine gets to it."""
    for point in found["history"]:
        point["pending"] += point.pop("expired")
    return found


@pytest.mark.slow
@settings(max_examples=25, derandomize=True, deadline=None)
@given(streams())
def test_the_points_do_not_depend_on_batches_or_restarts(stream):
    (events, cuts), found = stream, []
    for edges in ([], cuts, range(1, len(events))):
        driver = Driver(tenants={"disk": {"task": "paging", "cache_size": 10}})
        for start, end in pairwise([0, *edges, len(events)]):
            driver.send(*(it for it, _ in events[start:end]), times=[it for _, it in events[start:end]])
            if edges is cuts:
                driver.restart()
        found.append([without_waiting_counts(history(driver, name)) for name in ("acme", "disk")])
    assert found[0] == found[1] == found[2] and all(len(it["history"]) > 2 for it in found[0])


@pytest.mark.slow
def test_a_long_history_is_bounded_and_thins_with_age():
    driver, count = Driver(defaults={"dedupe_window": 0}), 10_000
    driver.send(*drifting(count), times=[START + place // 2 * MINUTE for place in range(2 * count)])
    rounds = [point["rounds"] for point in history(driver)["history"]]
    gaps = [later - earlier for earlier, later in pairwise(rounds)]
    assert len(stored(driver)) <= 110 and rounds[0] < count / 20 and set(gaps[-30:]) == {16}
    assert gaps == sorted(gaps, reverse=True)
    driver.send(*drifting(16, count), times=[driver.now + HOUR // 2] * 32)
    assert sum(key[:1] == b"h" for key in driver.result.changes) == 1


def test_a_busy_tenant_gets_a_point_a_minute_and_a_slow_one_every_second_round():
    busy, slow = Driver(), Driver()
    busy.send(*drifting(3000))
    before = len(history(busy)["history"])
    for minute in range(1, 4):
        busy.send(*drifting(20, 3000 + 20 * minute), times=[START + minute * MINUTE] * 40)
    assert {it["time"] - START for it in history(busy)["history"][:-1]} == {0, MINUTE, 2 * MINUTE, 3 * MINUTE}
    assert before < 70
    slow.send(*drifting(7), times=[START + place // 2 * DAY for place in range(14)])
    assert [it["rounds"] for it in history(slow)["history"]] == [2, 4, 6, 7]


def test_changes_are_marked_and_earlier_points_keep_their_learner_and_experts():
    driver = Driver()
    driver.send(*drifting(25), control("configure", settings={"learner": "hedge"}), *drifting(10, 25))
    driver.send(control("configure", settings={"learner": "hedge"}), control("retire", experts=["late"]))
    retired = Details.model_validate(driver.engine.views.details("acme")).experts[-1]
    assert (retired.name, retired.status, retired.rounds, retired.loss) == ("late", "retired", 35, 35)
    driver.send(control("reset"), times=[START + SECOND])
    driver.send(*(event for id in range(100, 118) for event in (question(id), label(id))))
    driver.restart()
    found = history(driver)
    assert [(it["what"], it["rounds"], it["period"], it["time"] - START) for it in found["marks"]] == [
        ("learner", 25, 0, 0),
        ("retire", 35, 0, 0),
        ("reset", 35, 1, SECOND),
    ]
    assert (found["marks"][0]["former_learner"], found["marks"][1]["experts"]) == ("auto", ["late"])
    assert [(it.get("period", 0), it["rounds"], it["learner"], len(it["weights"])) for it in found["history"]] == [
        *((0, rounds, "auto", 3) for rounds in (2, 16, 25)),
        *((0, 32, "hedge", 3), (0, 35, "hedge", 3), (0, 35, "hedge", 2)),
        *((1, 16, "hedge", 2), (1, 18, "hedge", 2)),
    ]
    assert set(found["history"][0]["weights"]) == {"early", "late", "flat"}


def test_marks_are_bounded_and_no_point_outlives_the_mark_that_explains_it(monkeypatch):
    monkeypatch.setattr(curves, "MOST_MARKS", 4)
    driver = Driver()
    driver.send(*drifting(20), control("reset"))
    driver.send(*(control("configure", settings={"label_timeout": 100 + n}) for n in range(9)))
    found = history(driver)
    assert [it["what"] for it in found["marks"]] == ["reset", *["configure"] * 3] and len(found["history"]) == 4
    for period in range(1, 9):
        driver.send(*drifting(1, 30 + period), control("reset"))
    assert [it["period"] for it in history(driver)["history"]] == [5, 6, 7, 8, 9]


def test_a_paging_tenant_has_curves_and_a_deleted_tenant_has_none():
    driver = Driver(defaults={"task": "paging", "cache_size": 10})
    batches = [{"tenant": "acme", "id": id, "pages": [n * n % 37 for n in range(id, id + 50)]} for id in range(25)]
    driver.send(*batches[:20])
    record = driver.record()
    driver.send(*batches[20:])
    points = history(driver)["history"]
    assert [it["rounds"] for it in points] == [100, 500, 1000, 1250] and points[2]["policy"] == record["policy"]
    assert_is_record(points[2], record)
    driver.send(control("reset"), control("delete"), batches[0])
    assert not stored(driver) and history(driver)["marks"] == []


def test_a_damaged_point_is_left_out_and_the_tenant_goes_on():
    driver = Driver(restorable=True)
    driver.send(*drifting(25))
    driver.store.entries[min(stored(driver))] += b"!"
    driver.send(*drifting(1, 25))
    assert [it["rounds"] for it in history(driver)["history"]] == [16, 26]


def test_details_compare_each_expert_with_the_learner_on_its_own_rounds():
    driver, ours = Driver(defaults={"shadow": ["quiet"]}), 0
    for id in range(40):
        advice = {"good": 1, "bad": 0, "quiet": 0.5} | ({"rare": 0.9} if id > 36 else {})
        (_, answer), _ = driver.send(question(id, advice), label(id, 1))
        ours += (1 - answer["prediction"]) ** 2 * (id > 36)
    experts = {it.name: it for it in Details.model_validate(driver.engine.views.details("acme")).experts}
    assert {name: it.status for name, it in experts.items()} == {
        "good": "active",
        "bad": "active",
        "quiet": "shadow",
        "rare": "on_trial",
    }
    assert (experts["rare"].rounds, experts["rare"].loss) == (3, pytest.approx(0.03))
    assert experts["rare"].learner_loss == pytest.approx(ours, abs=1e-12) and next(iter(experts)) == "good"


@pytest.mark.slow
def test_details_give_a_routers_traffic_by_arm():
    driver, chosen = Driver(defaults={"task": "choice"}), []
    for id in range(150):
        ((_, answer),) = driver.send(question(id, {"cheap": "cheap", "dear": "dear"}))
        driver.send({"tenant": "acme", "id": id, "loss": (answer["prediction"] == "dear") + id % 3 / 3})
        chosen.append(answer["prediction"])
    shares = {it["name"]: it["share"] for it in driver.engine.views.details("acme")["experts"]}
    assert shares == pytest.approx({arm: chosen.count(arm) / 150 for arm in shares}, abs=0.06)
