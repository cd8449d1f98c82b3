"""Properties of any stream: how it is cut or interrupted changes nothing, and the join follows its rules."""

import random
from collections import Counter
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine.join import turns
from hedgerow.engine.pipeline import Pipeline
from hedgerow.events.inputs import Kind
from tests.engine.literal_join import CAP, LiteralJoin
from tests.support.driving import START, Driver, control, label, question

DEFAULTS = {"label_timeout": 0.02, "dedupe_window": 0.01, "advice_wait": 0.008, "window": 3}
TIMINGS = [
    {"default_label": 0},
    {"default_label": None},
    {"label_hold": 0.007},
    {"label_hold": 0},
    {"experts": ["a", "b"]},
    {"experts": None},
    {"label_timeout": 0.005},
    {"label_timeout": 0.04},
    {"advice_wait": 0.002},
]
LEARNING = [{"learner": "hedge"}, {"loss": "zero-one"}, {"task": "classes"}, {"shadow": ["c"]}, {"task": "paging"}]

tenants, ids, values = st.sampled_from("xxy"), st.integers(0, 5), st.sampled_from([0, 0.25, 1])
advice = st.dictionaries(st.sampled_from("abc"), st.sampled_from([0, 0, 0, 0.25, 1]), min_size=1)
questions = st.builds(question, ids, advice, tenants, weight=st.sampled_from([None, None, 0, 3]))
rounds = questions | st.builds(label, ids, values, tenants, revision=st.sampled_from([None, 1, 2]))
retimings = st.builds(control, st.just("configure"), tenants, settings=st.sampled_from(TIMINGS))
troubles = st.one_of(
    st.builds(control, st.sampled_from(["reset", "delete"]), tenants, id=st.none() | ids),
    st.builds(control, st.just("configure"), tenants, settings=st.sampled_from(LEARNING), force=st.booleans()),
    st.builds(control, st.just("retire"), tenants, experts=st.sampled_from([["a"], ["c"]])),
    st.builds(question, ids, st.sampled_from([{}, {"d": "text"}, {"a": 1, "e": 1e60}]), tenants, meta=ids),
    st.builds(question, ids, advice, tenants, target_time=st.integers(START, START + 200), note=ids),
    st.builds(label, ids, st.just("text"), tenants),
    st.builds(lambda tenant, id: {"tenant": tenant, "id": id, "pages": [id, 2]}, tenants, ids),
    st.sampled_from([(Kind.LABEL, b"{"), (Kind.LABEL, b'{"tenant":"x"}')]),
)
about = {"series": st.sampled_from("nns"), "target_time": st.sampled_from([START, START, START + 60])}
forecasts = st.one_of(
    st.builds(question, ids, advice, tenants, **about),
    st.fixed_dictionaries({"tenant": tenants, "advice": advice, "horizon": st.integers(1, 3), **about}),
    *[st.builds(label, st.none(), values, tenants, revision=st.sampled_from([None, 1, 2]), **about)] * 2,
)
starts = st.lists(st.sampled_from(TIMINGS), max_size=3).map(lambda some: DEFAULTS | dict(map(only, some)))


def only(setting):
    return next(iter(setting.items()))


def streams(events):
    """Lists of (milliseconds since the last event, the event, what follows it)."""
    steps = st.tuples(st.integers(0, 7), events, st.sampled_from(["", "", "", "cut", "restart"]))
    return st.lists(steps, min_size=20, max_size=60)


def play(defaults, stream, cuts, take_turns=False):
    """With ``take_turns`` it goes on, and restarts, without waiting for deferred events."""
    driver, batch = Driver(defaults=defaults, limits={"pending": CAP}, take_turns=take_turns), []
    times = accumulate((gap for gap, _, _ in stream), initial=START)
    next(times)
    for time, (_, event, then) in zip(times, stream, strict=True):
        batch.append((time, event))
        if (cuts and then) or driver.offset + len(batch) == len(stream):
            driver.step(*(event for _, event in batch), times=[time for time, _ in batch], publish=False)
            batch = []
        if cuts and then == "restart":
            driver.restart()
    driver.wait(0)
    midway = dict(driver.regret)
    driver.wait(1000)
    assert not [key for key in driver.store.entries if key[:1] in b"plouwbrvq"]
    return driver, midway


def outputs(driver, midway=None):
    """Only the order within a tenant is promised."""
    rejected = sorted(
        driver.rejected, key=lambda rejection: (rejection["offset"], rejection["time"], rejection["detail"])
    )
    predictions = sorted(driver.predictions, key=lambda prediction: prediction["tenant"])
    return predictions, rejected, midway, driver.regret, driver.engine.tenant_count, driver.engine.pending_count


def assert_alike(found, expected):
    """A restart forgets who waits for a deferred event, and a policy's time is that of its batch."""
    for one, other in zip(outputs(*found), outputs(*expected), strict=True):
        assert one == other
    for offset, (status, body) in found[0].replies.items():
        time = {"time": 0} if "policy" in body else {}
        assert (status, body | time) == (expected[0].replies[offset][0], expected[0].replies[offset][1] | time)


everything = streams(st.one_of(rounds, rounds, rounds, rounds, retimings, troubles)) | streams(
    st.integers(0, 9).flatmap(lambda die: forecasts if die > 2 else (rounds, retimings, troubles)[die])
)


@pytest.mark.slow
@settings(max_examples=160)
@given(starts, everything)
def test_batches_and_restarts_change_nothing(defaults, stream):
    whole = play(defaults, stream, cuts=False)
    for other in (stream, [(gap, event, "restart") for gap, event, _ in stream]):
        cut = play(defaults, other, cuts=True)
        assert_alike(cut, whole)
        assert cut[0].replies.keys() == whole[0].replies.keys()


@settings(max_examples=160)
@given(starts, everything, st.integers(0, 2**32))
def test_deferring_events_changes_nothing(defaults, stream, seed):
    """Tenants lose their turn at random: in the kernel, in the general path, and before they are loaded."""
    whole, dice, flush = play(defaults, stream, cuts=False), random.Random(seed), Pipeline.flush

    def flush_in_haste(pipeline, end):
        tally = pipeline._partition.runner.tally
        tally["spent"] = max(tally["spent"], dice.choice([0, 0, 3 * tally["turn"] - dice.randrange(20_000)]))
        return flush(pipeline, end)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(turns, "is_over", lambda *_: dice.random() < 0.1)
        patch.setattr(Pipeline, "flush", flush_in_haste)
        deferred = play(defaults, stream, cuts=True, take_turns=True)
    assert_alike(deferred, whole)


@settings(max_examples=250)
@given(starts, streams(st.one_of(*[rounds] * 8, retimings)))
def test_the_join_follows_its_rules(defaults, stream):
    driver, midway = play(defaults, stream, cuts=True)
    joins, now = {name: LiteralJoin(defaults) for name in "xy"}, START
    for offset, (gap, event, _) in enumerate(stream):
        now += gap
        for join in joins.values():
            join.tick(now)
        status, body = driver.replies[offset]
        assert joins[event["tenant"]].take(now, event) == body.get("reason", status)
    for records, time in ((midway, now), (driver.regret, now + 1000)):
        for name, record in records.items():
            joins[name].tick(time)
            expected = joins[name].record()
            assert {field: record[field] for field in expected} == expected
    for name, join in joins.items():
        assert [(it["id"], it["prediction"]) for it in driver.predictions if it["tenant"] == name] == join.answers
        record = driver.regret.get(name)
        if record and record["rounds"]:
            assert join.regret() == pytest.approx(record["regret"], abs=1e-9)
            assert join.regret() <= record["bound"] + 1e-9


@pytest.mark.parametrize("more", [{}, {"default_label": 0}, {"label_hold": 1}])
def test_a_cache_far_too_small_changes_nothing(more):
    dice, names = random.Random(3), [f"e{i}" for i in range(40)]
    events = []
    for i in range(8000):
        tenant = f"t{dice.randrange(400)}"
        events.append((i, question(i, {name: dice.randrange(9) for name in names}, tenant)))
        events += [(i + dice.uniform(-500, 9000), label(i, dice.randrange(9), tenant))] * (dice.random() < 0.9)
    events.sort(key=lambda timed: timed[0])

    def run(cache_mb):
        driver = Driver(cache_mb=cache_mb, defaults={"label_timeout": 8, "dedupe_window": 2, **more})
        for start in range(0, len(events), 500):
            times, batch = zip(*events[start : start + 500], strict=True)
            driver.send(*batch, times=[START + 500 + int(time) for time in times], publish=False)
        driver.wait(20_000)
        assert not [key for key in driver.store.entries if key[:1] in b"plou"]
        return outputs(driver)

    small = run(1)
    assert small == run(128)
    fields = ("rounds", "expired", "defaulted")
    totals = sum((Counter({name: record[name] for name in fields}) for record in small[3].values()), Counter())
    assert totals["rounds"] + totals["expired"] == 8000 and totals["expired"] + totals["defaulted"] > 1000
