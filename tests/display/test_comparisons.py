import numpy as np
import pytest

from hedgerow import Predictor
from hedgerow.display.comparisons import against_best, against_experts, gap, trusted, why_not_compared
from hedgerow.display.measures import accuracy
from hedgerow.display.names import shortened


def test_an_expert_that_advised_once_is_not_called_the_best():
    predictor, random, own, theirs = Predictor(), np.random.default_rng(0), [], []
    for now in range(200):
        label = 30.0 * (now == 150)
        advice = {"a": random.normal(), "b": 3 * random.normal()} | ({"once": label + 0.01} if label else {})
        advice |= {"late": 2.0} if now >= 160 else {}
        own.append((predictor.predict(now, advice) - label) ** 2)
        theirs.append((advice["a"] - label) ** 2)
        predictor.learn(now, label)
        best = against_best(predictor.record())
        assert gap(predictor.record()) == (best and pytest.approx(best.excess))
    record = predictor.record()
    assert record["best_expert"] == "once"
    best, late = against_best(record), against_experts(record)["late"]
    assert (best.rival, best.rounds, best.share) == ("a", 200, pytest.approx(sum(own) / sum(theirs) - 1))
    assert (late.rounds, late.own, late.other) == (40, pytest.approx(sum(own[160:])), 160)


def test_mistakes_are_compared_as_they_were_made():
    record = {"task": "classes", "loss_name": "zero-one", "rounds": 100, "loss": 18.9, "mistakes": 23, "regret": -2.1}
    record |= {"best_expert": "a", "expert_losses": {"a": 21.0, "b": 40.0}, "weights": {"a": 0.2, "b": 0.8}}
    assert (against_best(record).text, accuracy(record), trusted(record)) == ("9.5% more mistakes", 0.77, ("b", 0.8))
    assert against_best(record | {"loss_name": "square"}).text == "10% lower Brier score"
    assert against_best(few := record | {"rounds": 29}) is None
    assert why_not_compared(few) == "too few labels to compare"


def test_names_that_differ_anywhere_are_told_apart():
    stem = "forecasting/production/gradient-boosting/" * 2
    for names in ([stem + "a", stem + "b"], [stem[:at] + "#" + stem[at:] for at in (30, 50)]):
        short = shortened([*names, "gbm"])
        assert len(set(short.values())) == 3
        assert max(map(len, short.values())) <= 36
        assert short["gbm"] == "gbm"
    assert len(set(shortened(["a" * 60, "a" * 61]).values())) == 2
