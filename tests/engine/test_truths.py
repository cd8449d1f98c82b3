"""A label with a series and a target time is one truth for every question about them."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow import InputError, Predictor
from hedgerow.engine.join import turns
from hedgerow.engine.truths import INLINE
from tests.support.driving import DAY, HOUR, START, Driver, control, label, question

DUE = "2023-11-20"  # a little over five days after START
ADVICE = {"a": 0.0, "b": 1.0}


def forecast(horizon=None, series="north", target_time=DUE, **more):
    return {"tenant": "acme", "series": series, "target_time": target_time, "horizon": horizon, "advice": ADVICE} | more


def truth(value=1, series="north", target_time=DUE, **more):
    return {"tenant": "acme", "series": series, "target_time": target_time, "label": value, **more}


def outcomes(driver, *events):
    return [body.get("reason", status) for status, body in driver.send(*events)]


def test_one_truth_labels_every_horizon_whatever_the_ids():
    driver = Driver()
    driver.send(forecast(3), forecast(2, id="mine"), forecast(1, series="south"), forecast(1, target_time="2023-11-21"))
    assert [it["id"] for it in driver.predictions[:2]] == ["north@2023-11-20T00:00:00Z@3", "mine"]
    assert outcomes(driver, forecast(3, target_time="2023-11-20T01:00+01:00")) == ["duplicate"]
    driver.wait(5 * DAY + 12 * HOUR)
    driver.restart()
    assert driver.send(truth(target_time=1700438400)) == [
        ("applied", {"tenant": "acme", "id": "north@2023-11-20T00:00:00Z", "status": "applied"})
    ]
    assert outcomes(driver, truth(), truth(0), truth(0, revision=1)) == ["duplicate", *["conflicting_label"] * 2]
    assert driver.counts("rounds", "pending", "duplicates") == (2, 2, 2)


def test_a_truth_waits_for_questions_and_is_an_orphan_if_none_comes():
    driver = Driver()
    assert outcomes(driver, truth(0), truth(1, revision=1), truth(series="nroth")) == ["waiting"] * 3
    assert driver.counts("early_labels") == (2,)
    driver.restart()
    assert len(list(driver.engine.early_labels())) == 2
    driver.send(forecast(1), forecast(2))
    assert [it["rounds"] for it in driver.predictions] == [0, 1]
    assert driver.counts("rounds", "early_labels", "best_expert") == (2, 1, "b")
    driver.wait(DAY + 1)
    assert driver.counts("early_labels", "orphaned") == (0, 1)
    assert [(it["reason"], it["offset"]) for it in driver.rejected] == [("orphan", 2)]


def test_a_revision_replaces_a_truth_that_is_held():
    driver = Driver(defaults={"label_hold": "2d"})
    assert outcomes(driver, forecast(1), forecast(2), truth(0))[2] == "held"
    driver.wait(DAY + HOUR)
    assert outcomes(driver, truth(1, revision=2), truth(0, revision=1)) == ["held", "duplicate"]
    assert driver.counts("held", "rounds") == (2, 0)
    driver.wait(DAY)
    assert driver.counts("held", "rounds", "best_expert") == (0, 2, "b")


def test_a_truth_reaches_a_question_that_was_gathering():
    driver = Driver(defaults={"experts": ["a", "b"], "advice_wait": 5})
    driver.send(forecast(1, advice={"a": 0}), forecast(2, advice={"a": 0}), truth(), forecast(2, advice={"b": 1}))
    assert driver.counts("rounds", "gathering") == (1, 1)
    driver.wait(6000)
    assert driver.counts("rounds", "pending") == (2, 0)


def test_a_truth_never_reaches_another_question_with_a_listed_id():
    driver = Driver(defaults={"dedupe_window": 0})
    assert outcomes(driver, forecast(id=1), forecast(id=1, series="south"))[1] == "conflicting_question"
    assert outcomes(driver, truth(series="south"), label(1)) == ["waiting", "applied"]
    driver.wait(1)
    assert outcomes(driver, question(1), truth()) == ["answered", "waiting"]
    assert driver.counts("rounds", "pending") == (1, 1)


def test_refusals_change_nothing_and_a_deleted_tenant_leaves_nothing():
    driver = Driver(limits={"pending": 2})
    events = forecast(1), truth("text"), truth(), truth(series="a"), truth(series="b"), truth(series="c")
    assert outcomes(driver, *events) == ["answered", "invalid", "applied", "waiting", "waiting", "limit"]
    for event in (forecast(series=None), truth(target_time=None)):
        assert "id: give it, or else both series and target_time" in driver.send(event)[0][1]["detail"]
    assert outcomes(driver, forecast(series="x" * 256), forecast(series="x" * 255)) == ["answered"] * 2
    driver.send(control("delete"))
    assert not [key for key in driver.store.entries if key[:1] in b"vq"]


def test_misspelt_series_show_in_the_health():
    driver = Driver()
    driver.send(*(truth(series=f"s{number}") for number in range(30)))
    assert "30 wait for one" in driver.health()["unmatched_labels"]


targets = [(series, START + step) for series in "ns" for step in (0, 1)]
orders = st.permutations([(*target, horizon) for target in targets for horizon in (None, 1, 2)])


@settings(max_examples=25)
@given(orders, st.integers(0, 11))
def test_truths_teach_what_labels_by_id_teach_in_the_engine_and_in_a_predictor(order, cut):
    by_truth, by_id, predictor, asked, told, answers = Driver(), Driver(), Predictor(tenant="acme"), [], {}, []
    for at, (series, time, horizon) in enumerate(order):
        predictor = Predictor.load(predictor.save()) if at == cut else predictor
        if horizon is None:
            told[series, time] = at / 12
            by_truth.send(*[truth(at / 12, series, time)] * 2)
            for _ in range(2):
                predictor.learn(label=at / 12, series=series, target_time=time)
        else:
            asked.append((at, (series, time)))
            by_truth.send(forecast(horizon, series, time))
            by_id.send(forecast(horizon, series, time, id=at))
            answers.append(predictor.predict(advice=ADVICE, series=series, target_time=time, horizon=horizon))
        by_id.send(*(label(id, told[target]) for id, target in asked if target in told))
        asked = [it for it in asked if it[1] not in told]
    for driver in (by_truth, by_id):
        assert [it["prediction"] for it in driver.predictions] == answers
        assert driver.counts("rounds", "loss", "pending") == (8, predictor.record()["loss"], 0)


@pytest.mark.parametrize("defaults", [{}, {"label_hold": 0.02}, {"default_label": 0}, {"dedupe_window": 0}])
@pytest.mark.parametrize("turn", [0, 20_000])
def test_truths_teach_the_same_however_batches_are_cut(defaults, turn, monkeypatch):
    dice, events, runs = random.Random(turn), [], []
    for at in range(600):
        about, horizon = {"series": f"s{at // 25 + dice.randrange(4)}", "target_time": START}, dice.randrange(5)
        id = f"{about['series']}/{horizon}"
        makers = forecast(horizon, id=id, **about), truth(dice.randrange(2), **about), label(id)
        events += dice.choices(makers, [12, 2, 1])
    for size in (1, 7, 40):
        driver = Driver(defaults=defaults | {"label_timeout": 0.06}, take_turns=bool(turn) and size > 1)
        driver.engine.warm_up(), driver.send(forecast(id="first"), truth())
        monkeypatch.setattr(turns, "TURN", turn or turns.TURN)
        replies = []
        for at in range(0, len(events), size):
            some = events[at : at + size]
            replies += driver.send(*some, times=[START + at + n for n in range(len(some))])
        driver.wait(HOUR)
        statuses = [body.get("reason", status) for status, body in replies]
        runs.append((statuses, driver.predictions, driver.counts("rounds", "loss", "expired", "duplicates")))
    assert runs[0] == runs[1] == runs[2]
    assert runs[0][2][0] > 50


def test_a_truth_labels_more_questions_than_its_target_holds_itself():
    driver = Driver()
    driver.send(*map(forecast, range(INLINE + 5)))
    driver.restart()
    driver.send(truth())
    assert driver.counts("rounds", "pending") == (INLINE + 5, 0)
    driver.wait(7 * DAY)
    assert not [key for key in driver.store.entries if key[:1] in b"vq"]


def test_a_predictor_holds_revises_and_refuses_truths():
    predictor, about = Predictor(label_hold=60), {"series": 7, "target_time": DUE}
    ids = [predictor.answer(advice=ADVICE, horizon=horizon, **about)["id"] for horizon in (1, 2)]
    with pytest.raises(InputError, match="label"):
        predictor.learn(label="text", **about)
    predictor.learn(label=0, **about)
    with pytest.raises(InputError, match="already have another"):
        predictor.learn(label=1, **about)
    predictor.learn(label=1, revision=1, **about)
    for id in ids:
        predictor.forget(id)
    assert (predictor.record()["rounds"], predictor.record()["best_expert"]) == (2, "b")
    with pytest.raises(InputError, match="already have another"):
        Predictor.load(predictor.save()).learn(label=0, revision=2, **about)
    for call in (lambda: predictor.predict(advice=ADVICE), lambda: predictor.learn(label=1, series="north")):
        with pytest.raises(InputError, match="id: give it"):
            call()
