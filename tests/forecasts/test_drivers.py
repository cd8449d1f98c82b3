"""Forecasts through the engine, with restarts and changes, and their stored state."""

import base64
import random
import zlib

import numpy as np
import pytest

from hedgerow import InputError, Predictor
from hedgerow.learners.forecasts.state import SERIES_WORDS
from hedgerow.model.forecasts.layout import SUMMARY_WORDS
from tests.support.driving import Driver, control, label, question

LEVELS = [0.1, 0.5, 0.9]
CHANGES = [
    {"learner": "hedge"},
    {"learner": "auto"},
    {"shadow": ["c"]},
    {"shadow": None},
    {"inherit": {"e": "a"}},
    {"prior": {"a": 3, "b": 1}},
    {"loss": "absolute"},
    {"quantiles": [0.2, 0.3, 0.6, 0.8]},
    {"quantiles": LEVELS},
    {"quantiles": None},
]


def outcome_of(call, *arguments, **keywords):
    try:
        return call(*arguments, **keywords)
    except InputError as error:
        return error.reason


def ask(dice, as_quantiles):
    def advise():
        value = dice.choice([dice.random()] * 8 + [None, 1e300])
        return {"0.1": value - 1, "0.9": value + dice.random()} if as_quantiles and value else value

    advice = {name: advise() for name in dice.sample("abcde", dice.randint(2, 5))}
    more = {"series": str(dice.randrange(30)), "horizon": dice.randrange(3), "weight": dice.choice([0, 3.0])}
    return advice, {name: value for name, value in more.items() if dice.random() < 0.6}


@pytest.mark.parametrize("as_quantiles", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_engine_gives_what_a_predictor_gives_through_any_changes(as_quantiles, seed):
    dice, pending = random.Random(seed), []
    driver, predictor = Driver(defaults={"quantiles": LEVELS}), Predictor(quantiles=LEVELS, tenant="acme")
    for id in range(200):
        advice, more = ask(dice, as_quantiles)
        ((status, body),) = driver.send(question(id, advice, **more))
        answer = outcome_of(predictor.answer, id, advice, **more)
        assert answer == body["reason"] if status == "rejected" else {"tenant": "acme", "id": str(id), **answer} == body
        pending += [id] * (status != "rejected")
        if dice.random() < 0.1 and pending:
            settings, name = dice.choice(CHANGES), dice.choice("abcde")
            if dice.random() < 0.3:
                event, found = control("retire", experts=[name]), outcome_of(predictor.retire, name)
            else:
                event, found = control("configure", settings=settings), outcome_of(predictor.configure, **settings)
            assert driver.send(event)[0][1].get("reason") == found
        if dice.random() < 0.15:
            driver.restart()
            predictor = Predictor.load(predictor.save())
        while pending and dice.random() < 0.45:
            due, truth = pending.pop(dice.randrange(len(pending))), dice.random()
            driver.send(label(due, truth))
            predictor.learn(due, truth)
            ours, theirs = predictor.record(), driver.record()
            assert all(finding in theirs["health"] for finding in ours.pop("health"))
            assert ours.items() <= theirs.items() and ours["regret"] <= ours["bound"]


def events_of(count, as_quantiles):
    dice = random.Random(0)
    for id in range(count):
        advice, more = ask(dice, as_quantiles)
        yield question(id, advice, **more)
        yield from [label(id - 5, dice.random())] * (id >= 5)


@pytest.mark.parametrize("as_quantiles", [False, True])
def test_how_batches_are_cut_changes_nothing(as_quantiles):
    events, results = list(events_of(150, as_quantiles)), []
    for size in (1, 7, 1000):
        driver = Driver(defaults={"quantiles": LEVELS})
        for start in range(0, len(events), size):
            driver.send(*events[start : start + size])
        results.append(driver.predictions)
    assert results[0] == results[1] == results[2] and len(results[0]) > 140


def test_an_import_brings_its_series_and_keeps_the_pending_questions():
    source, driver = Predictor(quantiles=LEVELS), Driver(defaults={"quantiles": LEVELS})
    for id in range(100):
        source.predict(id, {"a": id % 2, "b": 0.3}, series=id % 2)
        source.learn(id, id % 2 * 0.9)
    driver.send(*(question(id, {"a": 0, "z": 1}, series=f"other {id}") for id in range(40)))
    driver.send(control("import", snapshot=source.export().model_dump(mode="json")))
    ((_, answer),) = driver.send(question("q", {"a": 1, "b": 0.3}, series="1"))
    assert answer["quantiles"] == source.answer("q", {"a": 1, "b": 0.3}, series=1)["quantiles"]
    driver.send(*(label(id, 0.5) for id in range(40)))
    assert driver.counts("rounds") == (140,) and not driver.rejected


def taught():
    predictor = Predictor(quantiles=LEVELS)
    for id in range(30):
        predictor.predict(id, {"a": id % 3, "b": 1}, series=id % 2)
        predictor.learn(id, id % 4)
    snapshot = predictor.export()
    return predictor, snapshot, np.frombuffer(zlib.decompress(base64.b64decode(snapshot.state))).copy()


def with_state(snapshot, state, **fields):
    text = base64.b64encode(zlib.compress(state.tobytes())).decode()
    return snapshot.model_copy(update={"state": text, "fields": snapshot.fields | fields})


def test_a_field_of_the_series_that_another_release_stored_is_dropped_by_name():
    predictor, snapshot, state = taught()
    start = len(state) - state[-1:].view(np.int64)[0] + SUMMARY_WORDS
    rows = np.insert(state[start:-1].reshape(-1, SERIES_WORDS + 2), 1, 7.0, axis=1)
    stored = np.concatenate([state[:start], rows.ravel(), state[-1:]])
    whole = stored.view(np.int64)
    whole[-1] += len(rows)
    whole[start - SUMMARY_WORDS + whole[start - SUMMARY_WORDS :].tolist().index(SERIES_WORDS + 2)] += 1
    code, *rest = snapshot.fields["series"]
    loaded = Predictor.from_snapshot(with_state(snapshot, stored, series=[code, ["gone", "f8", []], *rest]))
    assert loaded.answer("q", {"a": 0, "b": 1}, series=1) == predictor.answer("q", {"a": 0, "b": 1}, series=1)


@pytest.mark.parametrize("value", [np.nan, 1e300, -1.0, 1e99])
def test_a_damaged_import_is_refused_or_harmless(value):
    _, snapshot, state = taught()
    for at in range(len(state) - 1, 0, -3):
        damaged = state.copy()
        damaged[at] = value
        loaded = outcome_of(Predictor.from_snapshot, with_state(snapshot, damaged))
        for id in range(0 if loaded == "invalid_state" else 3):
            answer = loaded.answer(id, {"a": 0, "b": 1}, series=id % 2)
            assert np.isfinite([answer["prediction"], *answer["quantiles"].values()]).all(), at
            loaded.learn(id, 2)


def test_a_large_panel_is_seldom_written_whole_and_restarts_from_a_long_journal():
    driver, predictor = Driver(), Predictor(tenant="acme")
    advice = {f"m{number}": float(number) for number in range(200)}
    driver.send(*(question(f"first {id}", advice, series=id) for id in range(2000)))
    for id in range(2000):
        predictor.predict(f"first {id}", advice, series=id)
    for id in range(40):
        driver.send(label(f"first {id}", 150))
        predictor.learn(f"first {id}", 150)
    assert sum(key.startswith(b"z") for key in driver.store.entries) >= 40
    driver.restart()
    ((_, answer),) = driver.send(question("last", advice, series=3))
    assert answer["prediction"] == predictor.predict("last", advice, series=3)
