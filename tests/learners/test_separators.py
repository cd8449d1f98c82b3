"""Perceptron and Winnow."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow import InputError, Predictor
from tests.support import literal

BOTH = pytest.mark.parametrize("learner", ["perceptron", "winnow"])
EXAMPLES = st.lists(st.tuples(st.lists(st.integers(-2, 2), min_size=4, max_size=4), st.integers(0, 1)), min_size=1)


def play(predictor, examples):
    predictions = []
    for x, label in examples:
        predictions.append(predictor.predict("q", features={f"f{j}": value for j, value in enumerate(x) if value}))
        predictor.learn("q", label)
    return predictions


@pytest.mark.parametrize(("learner", "parameters"), [("perceptron", {}), ("winnow", {"eta": math.log(2)})])
@settings(max_examples=80)
@given(examples=EXAMPLES, intercept=st.booleans())
def test_the_literal_rule(learner, parameters, examples, intercept):
    expected = getattr(literal, learner)([([*x, int(intercept)], label) for x, label in examples])
    assert play(Predictor(learner, scale=1, intercept=intercept, **parameters), examples) == list(expected)


def majority_of_three(rounds, features, seed=0):
    """Features of ±1, of which the first three vote: a margin of 1/3 for Winnow, and 1/sqrt(3) for the Perceptron."""
    xs = np.random.default_rng(seed).choice([-1, 1], (rounds, features)).tolist()
    return [(x, int(sum(x[:3]) > 0)) for x in xs]


def test_the_margin_bounds_hold_and_winnow_wins_when_few_features_matter():
    examples, records = majority_of_three(1000, 199), {}
    for learner, margin in (("perceptron", 3**-0.5), ("winnow", 1 / 3)):
        predictor = Predictor(learner, margin=margin)
        play(predictor, examples)
        records[learner] = record = predictor.record()
        assert record["mistakes"] <= record["bound"]
        assert record["margin_at_most"] >= margin
        assert set(list(record["feature_weights"])[:3]) == {"f0", "f1", "f2"}
    assert records["perceptron"]["bound"] == pytest.approx(200 * 3)
    assert records["winnow"]["bound"] == pytest.approx(math.log(400) / (1 / 9 - math.log(math.cosh(1 / 3))))
    assert 3 * records["winnow"]["mistakes"] < records["perceptron"]["mistakes"]


@BOTH
@settings(max_examples=60)
@given(examples=EXAMPLES, margin=st.sampled_from([0.1, 0.5, 1, 3]), intercept=st.booleans())
def test_a_published_bound_holds_even_if_the_margin_is_wrong(learner, examples, margin, intercept):
    predictor = Predictor(learner, margin=margin, intercept=intercept)
    for example in examples:
        play(predictor, [example])
        record = predictor.record()
        assert record["bound"] is None or record["mistakes"] <= record["bound"] + 1e-6


@BOTH
def test_there_is_no_bound_without_a_margin_or_once_it_is_refuted(learner):
    for predictor in (Predictor(learner), Predictor(learner, margin=0.5)):
        play(predictor, [([1], 0), ([1], 1)] * 10)
        assert predictor.record()["bound"] is None


@BOTH
@pytest.mark.parametrize("unit", [2.0**16, 2.0**-20])
def test_the_unit_of_the_features_does_not_matter(learner, unit):
    examples = [(x, int(x[0] + x[1] > 1.3)) for x in np.random.default_rng(0).random((300, 3)).tolist()]
    scaled = [([unit * value for value in x], label) for x, label in examples]
    assert play(Predictor(learner), scaled) == play(Predictor(learner), examples)


@BOTH
def test_extreme_values_leave_the_state_finite(learner):
    predictor = Predictor(learner, margin=1)
    play(predictor, [([1e-300], 0), ([1e50, -1e50], 0), ([], 1), ([-1e50, 1e50], 0), ([1e50], 1)] * 5)
    assert math.isfinite(predictor.answer("last", features={"f0": 1e50})["score"])
    assert Predictor.load(predictor.save()).record() == predictor.record()


@BOTH
def test_advice_is_refused(learner):
    with pytest.raises(InputError, match="features"):
        Predictor(learner).predict("q", {"a": 1})
