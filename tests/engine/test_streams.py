"""Properties of any stream: how it is cut or interrupted changes nothing, and the join follows its rules."""

import random
from collections import Counter
from itertools import accumulate

from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow import Predictor
from hedgerow.events.inputs import Kind
from tests.support.driving import START, Driver, control, label, question

TIMEOUT, WINDOW, CAP = 20, 10, 4
DEFAULTS = {"label_timeout": TIMEOUT / 1000, "dedupe_window": WINDOW / 1000, "window": 3}

tenants, ids, values = st.sampled_from("xy"), st.integers(0, 7), st.sampled_from([0, 0.25, 1])
advice = st.dictionaries(st.sampled_from("abc"), values, min_size=1)
rounds = st.builds(question, ids, advice, tenants) | st.builds(label, ids, values, tenants)
changes = st.sampled_from([{"learner": "hedge"}, {"loss": "zero-one"}, {"task": "classes"}, {"label_timeout": 0.005}])
troubles = st.one_of(
    st.builds(control, st.sampled_from(["reset", "delete"]), tenants, id=st.none() | ids),
    st.builds(control, st.just("configure"), tenants, settings=changes),
    st.builds(question, ids, st.sampled_from([{}, {"d": "text"}, {"a": None, "e": 1e60}]), tenants),
    st.builds(label, ids, st.just("text"), tenants),
    st.just((Kind.LABEL, b"{")),
)


def streams(events):
    """Lists of (milliseconds since the last event, the event, what follows it)."""
    return st.lists(st.tuples(st.integers(0, 9), events, st.sampled_from(["", "", "cut", "restart"])), max_size=60)


def play(stream, cuts):
    driver, replies, batch = Driver(defaults=DEFAULTS, limits={"pending": CAP}), [], []
    times = accumulate((gap for gap, _, _ in stream), initial=START)
    next(times)
    for time, (_, event, then) in zip(times, stream, strict=True):
        batch.append((time, event))
        if (cuts and then) or len(replies) + len(batch) == len(stream):
            replies += driver.send(*(event for _, event in batch), times=[time for time, _ in batch], publish=False)
            batch = []
        if cuts and then == "restart":
            driver.restart()
    driver.send()
    return driver, replies


def outputs(driver):
    rejected = sorted(driver.rejected, key=lambda rejection: rejection["offset"])
    return driver.predictions, rejected, driver.regret, driver.engine.tenant_count, driver.engine.pending_count


@settings(max_examples=300, derandomize=True, deadline=None)
@given(streams(st.one_of(rounds, rounds, rounds, troubles)))
def test_batches_and_restarts_change_nothing(stream):
    whole, whole_replies = play(stream, cuts=False)
    for other in (stream, [(gap, event, "restart") for gap, event, _ in stream]):
        cut, cut_replies = play(other, cuts=True)
        assert (outputs(cut), cut_replies) == (outputs(whole), whole_replies)


class LiteralJoin:
    """The join's rules for one tenant, with a dict."""

    def __init__(self):
        self.ids, self.counts, self.predictor = {}, Counter(), Predictor()

    def tick(self, now):
        for id, (state, deadline, _) in list(self.ids.items()):
            if deadline < now:
                del self.ids[id]
                self.counts["orphaned"] += state == "early"
                if state == "pending":
                    self.counts["expired"] += 1
                    self.predictor.forget(id)
                    if deadline + WINDOW >= now:
                        self.ids[id] = ("expired", deadline + WINDOW, None)

    def take(self, now, event):
        id, asking = event["id"], "advice" in event
        state, _, first = self.ids.get(id, (None, 0, None))
        waiting = sum(each[0] == ("pending" if asking else "early") for each in self.ids.values())
        if state is None and waiting >= CAP:
            return "rejected", None
        if asking and state in (None, "early"):
            prediction = self.predictor.predict(id, event["advice"])
            self.ids[id] = ("pending", now + TIMEOUT, None)
            if state == "early":
                self.take(now, label(id, first))
            return "answered", prediction
        if not asking and state is None:
            self.ids[id] = ("early", now + TIMEOUT, event["label"])
            return "waiting", None
        if not asking and state == "pending":
            self.predictor.learn(id, event["label"])
            self.ids[id] = ("labelled", now + WINDOW, event["label"])
            return "applied", None
        repeat = asking or first == event["label"]
        self.counts["duplicates"] += repeat
        self.counts["orphaned"] += not asking and state == "expired"
        return "duplicate" if repeat else "rejected", None


@settings(max_examples=300, derandomize=True, deadline=None)
@given(streams(rounds))
def test_the_join_follows_its_rules(stream):
    driver, replies = play(stream, cuts=True)
    joins, now = {name: LiteralJoin() for name in "xy"}, START
    for (gap, event, _), (status, body) in zip(stream, replies, strict=True):
        now += gap
        for join in joins.values():
            join.tick(now)
        assert joins[event["tenant"]].take(now, event) == (status, body["prediction"] if status == "answered" else None)
    for name, record in driver.regret.items():
        expected = joins[name].predictor.record() | dict.fromkeys(["expired", "orphaned", "duplicates"], 0)
        for field in ("expired", "orphaned", "duplicates", "pending", "rounds", "loss", "regret", "bound", "weights"):
            assert record[field] == (expected | joins[name].counts)[field]


def test_a_cache_far_too_small_changes_nothing():
    dice, names = random.Random(3), [f"e{i}" for i in range(40)]
    events = []
    for i in range(12_000):
        tenant = f"t{dice.randrange(600)}"
        events.append((i, question(i, {name: dice.randrange(9) for name in names}, tenant)))
        events += [(i + dice.uniform(-500, 9000), label(i, dice.randrange(9), tenant))] * (dice.random() < 0.9)
    events.sort(key=lambda timed: timed[0])

    def run(cache_mb):
        driver = Driver(cache_mb=cache_mb, defaults={"label_timeout": 8, "dedupe_window": 2})
        for start in range(0, len(events), 500):
            times, batch = zip(*events[start : start + 500], strict=True)
            driver.send(*batch, times=[START + 500 + int(time) for time in times], publish=False)
        driver.wait(20_000)
        assert not [key for key in driver.store.entries if key[:1] in b"plou"]
        return outputs(driver)

    small = run(1)
    assert small == run(128)
    totals = sum(
        (Counter({name: record[name] for name in ("rounds", "expired")}) for record in small[2].values()), Counter()
    )
    assert totals["rounds"] + totals["expired"] == 12_000 and totals["expired"] > 1500
