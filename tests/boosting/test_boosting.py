import json
import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import datasets
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import StratifiedKFold

from hedgerow import InputError, Predictor, boost
from hedgerow.boosting.rounds import reweigh


def linear(rows, seed=0, flipped=0.0, slopes=(3, -2, 1, 0)):
    random = np.random.default_rng(seed)
    features = random.normal(size=(rows, len(slopes)))
    return features, (features @ slopes > 0) ^ (random.random(rows) < flipped)


def live(model, features, labels=None):
    """What a tenant with the model's settings predicts, while it learns from the labels if there are any."""
    tenant, predictions = Predictor(**json.loads(json.dumps(model.settings()))), []
    for id, row in enumerate(features):
        present = {name: value for name, value in zip(model.features, row.tolist(), strict=True) if value == value}
        predictions.append(tenant.predict(id, features=present))
        if labels is not None:
            tenant.learn(id, int(labels[id]))
    return np.array(predictions)


@pytest.mark.parametrize(
    ("name", "positive"), [("breast_cancer", 1), ("iris", 1), ("iris", 2), ("wine", 0), ("wine", 1), ("digits", 8)]
)
def test_accuracy_is_within_a_point_of_scikit_learn(name, positive):
    features, classes = getattr(datasets, f"load_{name}")(return_X_y=True)
    labels, lead = classes == positive, 0
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(features, labels):
        theirs = AdaBoostClassifier(random_state=0).fit(features[train], labels[train])
        for sign, model in ((1, boost(features[train], labels[train])), (-1, theirs)):
            lead += sign * np.sum(model.predict(features[test]) == labels[test])
    assert lead / len(labels) >= -0.01


def test_adaboost_has_the_same_weak_errors_as_scikit_learn():
    features, labels = linear(500, flipped=0.1)
    theirs = AdaBoostClassifier(n_estimators=30).fit(features, labels).estimator_errors_
    assert boost(features, labels, rounds=30, validation=0).weak_errors == pytest.approx(theirs)


@pytest.mark.parametrize("rounds", [1, 5, 25, 125])
def test_the_training_error_obeys_adaboosts_bound(rounds):
    model = boost(*linear(400), rounds=rounds, validation=0)
    assert model.bound == pytest.approx(math.prod(2 * math.sqrt(error * (1 - error)) for error in model.weak_errors))
    assert model.training_error <= model.bound < 1


@pytest.mark.parametrize("rounds", [1, 10, 100, 400])
def test_the_training_error_obeys_the_non_adaptive_bound(rounds):
    votes = np.random.default_rng(0).integers(0, 2, (300, 5))  # Under any weights, one of five voters has edge 1/10.
    model = boost(votes, votes.sum(axis=1) >= 3, method="non-adaptive", gamma=0.1, rounds=rounds, validation=0)
    assert len(model.weak_errors) == rounds
    assert max(model.weak_errors) <= 0.5 - 0.1
    assert model.training_error <= model.bound <= math.exp(-2 * rounds * 0.1**2)


@settings(max_examples=150)
@given(
    arrays(float, (12, 2), elements=st.sampled_from([-1e50, -1, 0, 5e-324, 1, 1 + 2**-52, 1e50, np.nan])),
    arrays(bool, 12),
    st.fixed_dictionaries(
        {
            "depth": st.integers(1, 3),
            "rounds": st.integers(1, 20),
            "method": st.sampled_from(["adaboost", "non-adaptive"]),
            "cap": st.sampled_from([None, 1.5, 4]),
        }
    ),
)
def test_on_awkward_tables_the_bound_holds_and_a_tenant_agrees(features, labels, options):
    assume(0 < labels.sum() < len(labels))
    model = boost(features, labels, **options)
    assert np.mean(model.predict(features) != labels) == model.training_error <= model.bound + 1e-9
    assert live(model, features).tolist() == model.predict(features).tolist()


@given(arrays(float, 20, elements=st.floats(-900, 900)), st.floats(1.01, 30))
def test_capped_weights_are_the_nearest_that_obey_the_cap(margins, cap):
    weights, most = np.empty(20), cap / 20
    reweigh(margins, np.zeros(20, bool), 0.0, most, weights)
    assert weights.sum() == pytest.approx(1)
    assert weights.max() <= most
    free = (weights < most) & (weights > 1e-200)
    assert not free.any() or np.ptp(np.log(weights[free]) + margins[free]) < 1e-6
    assert np.all(np.diff(weights[np.argsort(margins)]) <= 1e-15)


def test_a_cap_resists_label_noise():
    noisy, (features, labels) = linear(1000, flipped=0.2), linear(5000, seed=1)
    free, capped = (boost(*noisy, depth=3, rounds=200, validation=0, cap=cap) for cap in (None, 1.5))
    assert np.mean(capped.predict(features) != labels) < np.mean(free.predict(features) != labels) - 0.01


def test_held_out_rows_stop_a_vote_that_overfits_and_estimate_its_error():
    model = boost(*linear(3000, flipped=0.25, slopes=(1, 0, 0, 0)), depth=4, rounds=300)
    features, labels = linear(5000, seed=1, flipped=0.25, slopes=(1, 0, 0, 0))
    assert len(model.weak_errors) < 100
    assert model.validation_error == pytest.approx(np.mean(model.predict(features) != labels), abs=0.04)


def test_depth_two_learns_exclusive_or_which_stumps_cannot():
    features = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 5)
    labels = features[:, 0] != features[:, 1]
    assert [boost(features, labels, depth=depth).training_error for depth in (1, 2)] == [0.5, 0]


def test_a_gap_can_be_the_signal():
    features = np.array([[1.0], [np.nan], [5.0], [np.nan]])
    model = boost(features, [0, 1, 0, 1], names=["phone"])
    assert list(model.votes) == ["1: phone is missing"]
    assert live(model, np.array([[np.nan], [1e9]])).tolist() == [1, 0]


def test_a_rare_class_in_the_tail_of_many_values_is_found():
    values = np.random.default_rng(0).lognormal(size=(50_000, 1))
    assert boost(values, values[:, 0] > np.quantile(values, 0.995)).training_error < 0.001


def test_a_tenant_keeps_the_votes_accuracy_and_recovers_from_a_change():
    model, (features, labels) = boost(*linear(2000)), linear(6000, seed=1)
    frozen = np.mean(model.predict(features) != labels)
    assert np.mean(live(model, features, labels) != labels) <= frozen + 0.005
    features, labels = linear(6000, seed=2, slopes=(3, 2, 1, 0))
    assert np.mean(model.predict(features) != labels) > 0.3
    assert np.mean((live(model, features, labels) != labels)[-2000:]) < 0.1


@pytest.mark.parametrize(
    ("features", "labels", "options", "message"),
    [
        ([[1], ["a"]], [0, 1], {}, "must be numbers"),
        ([1, 2], [0, 1], {}, "must be a table"),
        ([[1], [np.inf]], [0, 1], {}, "row 2, feature 1"),
        ([[1], [2]], [0], {}, "one label for each"),
        ([[1], [2]], [0, 2], {}, "0 or 1"),
        ([[1], [2]], ["no", "yes"], {}, "0 or 1"),
        ([[1], [2]], [1, 1], {}, "nothing to learn"),
        ([[1, 1], [2, 2]], [0, 1], {"names": ["a", "a"]}, "name of its own"),
        ([[1], [2]], [0, 1], {"depth": 7}, "depth"),
        ([[1], [2]], [0, 1], {"round": 3}, "round"),
    ],
)
def test_bad_input_is_named(features, labels, options, message):
    with pytest.raises(InputError, match=message):
        boost(features, labels, **options)
