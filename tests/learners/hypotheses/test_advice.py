"""What each kind of class answers, and what it refuses."""

import math

import numpy as np
import pytest
from pydantic import TypeAdapter

from hedgerow import InputError, Predictor
from hedgerow.events.hypotheses import Hypotheses
from hedgerow.learners.hypotheses import build

TABLE = {"kind": "table", "names": ["a", "b"], "rows": {"x": "01", "007": "11", 7: "10", "2.50": "01"}}
THRESHOLDS = {"kind": "thresholds", "cuts": [2, 0.5, 1]}
GRID = {"kind": "thresholds", "cuts": {"low": 0, "high": 0.4, "count": 5}, "feature": "score"}
INTERVALS = {"kind": "intervals", "cuts": [0, 1, 2]}
STUMPS = {"kind": "stumps", "cuts": {"b": [1], "a": [-1, 5]}}
BRANCH = {"feature": "b", "threshold": -1, "low": 0, "high": 1}
TREES = {
    "kind": "trees",
    "trees": {"always": 1, "deep": {"feature": "a", "threshold": 2, "low": 0, "high": BRANCH, "missing": "high"}},
}


@pytest.mark.parametrize(
    ("hypotheses", "question", "ones"),
    [
        (TABLE, {"instance": "x"}, {"b"}),
        (TABLE, {"instance": 7}, {"a"}),
        (TABLE, {"instance": "007"}, {"a", "b"}),
        (TABLE, {"instance": 2.5}, {"b"}),
        (THRESHOLDS, {"instance": 1}, {"x >= 0.5", "x >= 1"}),
        (THRESHOLDS, {"instance": "0.7"}, {"x >= 0.5"}),
        (GRID, {"features": {"score": 0.3}}, {"score >= 0", "score >= 0.1", "score >= 0.2", "score >= 0.3"}),
        (INTERVALS, {"instance": 1}, {"0 <= x < 2", "1 <= x < 2"}),
        (INTERVALS, {"instance": 2}, set()),
        (STUMPS, {"features": {"b": 1, "other": 9}}, {"a >= -1", "a < 5", "b >= 1"}),
        (TREES, {"features": {"a": 2}}, {"always"}),
        (TREES, {"features": {"a": 3, "b": -1}}, {"always"}),
        (TREES, {"features": {}}, {"always", "deep"}),
    ],
)
@pytest.mark.parametrize("learner", ["halving", "hedge"])
def test_the_hypotheses_that_say_one(learner, hypotheses, question, ones):
    predictor = Predictor(learner, hypotheses=hypotheses)
    predictor.predict("q", **question)
    predictor.learn("q", 0)
    assert {name for name, loss in predictor.record()["expert_losses"].items() if loss} == ones


@pytest.mark.parametrize(
    ("hypotheses", "question", "message"),
    [
        (TABLE, {"instance": "y"}, "no row 'y'"),
        (TABLE, {"features": {"x": 1}}, "name one of its rows"),
        (THRESHOLDS, {"instance": "many"}, "need a number"),
        (THRESHOLDS, {"instance": "nan"}, "need a number"),
        (THRESHOLDS, {"advice": {"a": 1}}, "holds its own hypotheses"),
        (GRID, {"instance": 1}, "features"),
        (TREES, {"instance": 1}, "features"),
    ],
)
def test_a_question_that_the_class_cannot_answer(hypotheses, question, message):
    with pytest.raises(InputError, match=message):
        Predictor("halving", hypotheses=hypotheses).predict("q", **question)


def chain(depth):
    return {**BRANCH, "low": chain(depth - 1)} if depth else 0


@pytest.mark.parametrize(
    ("hypotheses", "message"),
    [
        ({**TABLE, "names": ["a", "a"]}, "'a' is there 2 times"),
        ({**TABLE, "rows": {"x": "011"}}, "3 answers for 2 names"),
        ({**TABLE, "rows": {"x": "02"}}, "pattern"),
        ({**THRESHOLDS, "cuts": [1, 1.0]}, "is there 2 times"),
        ({**THRESHOLDS, "cuts": {"low": 1, "high": 1, "count": 3}}, "low must be below high"),
        ({**THRESHOLDS, "cuts": {"low": 1, "high": 1 + 1e-13, "count": 999}}, "too close"),
        ({**INTERVALS, "cuts": {"low": 0, "high": 1, "count": 60_000}}, "a class may have 65536"),
        ({**INTERVALS, "cuts": {"low": 0, "high": 1, "count": 200}}, "limits.experts"),
        ({"kind": "trees", "trees": {"long": chain(13)}}, "12 splits deep"),
        ({"kind": "circles"}, "thresholds"),
    ],
)
def test_a_bad_declaration(hypotheses, message):
    with pytest.raises(InputError, match=message):
        Predictor("halving", hypotheses=hypotheses)


@pytest.mark.parametrize("declared", [TABLE, THRESHOLDS, STUMPS, TREES])
@pytest.mark.parametrize("inputs", [[], [math.nan], [-1e300], [1e300], [4.0]])
def test_damaged_inputs_still_give_votes(declared, inputs):
    hypotheses = build(TypeAdapter(Hypotheses).validate_python(declared))
    advice = np.full(len(hypotheses.names), math.nan)
    hypotheses.advise(hypotheses.constants, np.array(inputs), advice)
    assert set(advice.tolist()) <= {0, 1}
