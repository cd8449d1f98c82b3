"""Glitches and wild labels, and the bounds that must survive them, for every learner behind the guard."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow import Predictor
from hedgerow.learners.guard import consensus
from tests.support.advice import GUARDED, LOSSES, loads, square_loss

each_learner = pytest.mark.parametrize("name", GUARDED)
LATE = slice(-400, None)


def run(name, advice, labels, delay=0, **options):
    learner = Predictor(name, **options)
    predictions = learner.run(advice, labels, delay=delay)
    record = learner.record()
    assert record["regret"] <= record["bound"]
    return predictions, record


@given(st.lists(st.integers(-5, 5) | st.just(math.nan), max_size=30), st.integers(-5, 5))
def test_the_consensus_is_the_median_and_the_median_distance(others, level):
    advice = np.array([1.0, *others])
    given = np.sort(advice[~np.isnan(advice)])
    middle = given[(len(given) - 1) // 2], given[len(given) // 2]
    centre = np.mean(middle) if np.mean(middle) == level else min(middle, key=lambda value: abs(value - level))
    distance = np.sort(np.abs(given - centre))[(len(given) - 1) // 2]
    assert consensus(advice, float(level), np.empty(len(advice))) == (centre, distance)


@each_learner
@pytest.mark.parametrize("glitch", [0, 1e9, -1e9])
def test_a_glitch_wrecks_neither_the_prediction_nor_the_weights(name, glitch):
    for experts, at, delay, loss in [
        (2, 1, 0, "square"),
        (2, 500, 20, "square"),
        (3, 0, 0, "square"),
        (3, 5, 20, "square"),
        (4, 500, 0, "absolute"),
        (9, 500, 0, "pinball"),
    ]:
        advice, labels = loads(experts)
        clean, usual = run(name, advice, labels, delay, loss=loss)
        advice[at, 0] = glitch
        predictions, record = run(name, advice, labels, delay, loss=loss)
        assert abs(predictions[at] - labels[at]) < 5000
        after = slice(at + 1, None)
        assert square_loss(predictions[after], labels[after]) < 1.04 * square_loss(clean[after], labels[after])
        assert record["bound"] < 1.5 * usual["bound"]


@each_learner
@pytest.mark.parametrize("glitch", [0, 1e9])
def test_the_first_label_tells_which_of_two_experts_glitched(name, glitch):
    advice, labels = loads(2)
    clean = run(name, advice, labels)[0]
    advice[0, 0] = glitch
    assert square_loss(run(name, advice, labels)[0][1:], labels[1:]) < 1.05 * square_loss(clean[1:], labels[1:])


@each_learner
def test_an_expert_loses_its_weight_in_an_outage_and_regains_it_after(name):
    advice, labels = loads(3, 2000)
    clean = run(name, advice, labels)[0]
    advice[200:600, 0] = 0
    predictions, record = run(name, advice[:600], labels[:600])
    assert np.abs(predictions - labels[:600]).max() < 5000
    assert record["weights"]["0"] < 0.5 * run(name, advice[:200], labels[:200])[1]["weights"]["0"]
    assert square_loss(run(name, advice, labels)[0][LATE], labels[LATE]) < 1.3 * square_loss(clean[LATE], labels[LATE])


@each_learner
@pytest.mark.parametrize("when", [slice(None), slice(500, None), slice(100, None, 50)])
@pytest.mark.parametrize("jump", [-70_000, 1e7])
def test_an_expert_that_differs_and_is_right_wins(name, when, jump):
    advice, labels = loads(4)
    labels[when] += jump
    advice[when, 2] += jump
    _, record = run(name, advice, labels)
    assert record["weights"]["2"] > 0.75
    assert record["regret"] < 8 * jump**2


@each_learner
@pytest.mark.parametrize(("at", "wild"), [(0, 1e9), (2, 0), (300, 0), (300, 1e9), (300, 1e17), (300, -1e50)])
def test_a_wild_label_is_got_over(name, at, wild):
    advice, labels = loads(3)
    clean = run(name, advice, labels)[0]
    labels[at] = wild
    limit = 1.05 if name == "auto" else 1.4
    assert square_loss(run(name, advice, labels)[0][LATE], labels[LATE]) < limit * square_loss(
        clean[LATE], labels[LATE]
    )


@each_learner
def test_experts_with_opposite_biases_are_not_glitches_however_well_they_mix(name):
    _, record = run(name, [[60_000, 70_000]] * 2000, [65_000] * 2000)
    assert record["loss"] < 0.01 * record["best_loss"]


@each_learner
@pytest.mark.parametrize("advice", [(1, 1, 0), (0.2, 0.2, 0.8), (10, 20, 90), (0, 0, 1), (5, 5000)])
def test_the_first_prediction_is_the_mean_of_plausible_advice(name, advice):
    assert Predictor(name).predict(1, dict(zip("abc", advice, strict=False))) == pytest.approx(np.mean(advice))


@each_learner
def test_an_adversary_cannot_keep_having_the_best_expert_muted(name):
    """Its outliers are by turns right and wrong, after calm spells in which the guard forgets."""
    advice, labels = loads(5, 40_000)
    advice[500::500, 0] += 1e6
    labels[500::1000] += 1e6
    predictions = run(name, advice, labels)[0]
    assert predictions[500] < 100_000
    assert np.mean(predictions[5000::500] > 100_000) > 0.4


AWKWARD = st.sampled_from([0.0, 1.0, -1.0, 70_000.0, 70_001.0, 1e9, -1e50, 1e-9]) | st.floats(-100, 100)
CHANCES = st.sampled_from([0.0, 1.0, 0.5, 1e-12]) | st.floats(0, 1)


@each_learner
@pytest.mark.parametrize("loss", LOSSES)
@settings(max_examples=40)
@given(data=st.data())
def test_the_bound_holds_on_awkward_streams(name, loss, data):
    values = CHANCES if loss == "log" else AWKWARD
    row = st.tuples(values, values | st.just(math.nan), values | st.just(math.nan), values)
    spells = data.draw(st.lists(st.tuples(row, st.sampled_from([1, 1, 2, 30])), min_size=1, max_size=10))
    table = np.array([row for row, length in spells for _ in range(length)])
    prior = data.draw(st.sampled_from([None, {"0": 1e-9, "1": 1, "2": 0.1}]))
    learner = Predictor(name, loss=loss, quantile=0.9, prior=prior)
    predictions = learner.run(table[:, :3], table[:, 3], delay=data.draw(st.sampled_from([0, 0, 3])))
    record = learner.record()
    assert record["regret"] <= record["bound"] + 1e-12 * (1 + record["loss"])
    assert sum(record["weights"].values()) == pytest.approx(1)
    assert (np.nanmin(table[:, :3], axis=1) - 1e-15 <= predictions).all()
    assert (predictions <= np.nanmax(table[:, :3], axis=1) + 1e-15).all()
