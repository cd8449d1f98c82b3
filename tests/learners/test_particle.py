from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hedgerow import InputError, Predictor
from hedgerow.learners.particles.swarm import PARTICLE, PARTICLE_WORDS, STATE, STATE_WORDS
from hedgerow.learners.particles.weights import choose_parents
from tests.support.drifting import drifting_stream, kalman, track
from tests.support.driving import Driver, control

DRIFT = 0.05
STATED = {"noise": 1, "drift": DRIFT, "spread": 1}


def squared(a, b, skip=500):
    return np.mean((a - b)[skip:] ** 2)


def test_given_the_gaussian_model_it_is_the_kalman_filter():
    features, labels, _ = drifting_stream(300, 4, DRIFT)
    predictions, _, _ = track(Predictor("particle", tails="gaussian", **STATED), features, labels)
    assert predictions == pytest.approx(kalman(features, labels, DRIFT)[0], abs=1e-9)


@pytest.mark.parametrize(("width", "drift"), [(1, 0.1), (3, 0), (3, 0.05), (10, 0.02)])
def test_told_nothing_it_converges_on_the_kalman_filter_that_knows_the_model(width, drift):
    features, labels, _ = drifting_stream(4000, width, drift)
    ours, (exact, variances) = track(Predictor("particle"), features, labels)[0], kalman(features, labels, drift)
    distance = (ours - exact) ** 2 / variances
    assert distance[2000:].mean() < min(0.04, distance[5:100].mean())


@pytest.mark.parametrize("options", [{}, STATED])
def test_it_beats_the_kalman_filter_when_there_are_outliers(options):
    features, labels, truth = drifting_stream(3000, 3, DRIFT, outliers=0.05)
    ours = track(Predictor("particle", **options), features, labels)[0]
    told_the_variance = kalman(features, labels, DRIFT, noise=np.std(labels - truth))[0]
    assert squared(ours, truth) < squared(told_the_variance, truth) / 3
    assert squared(ours, truth) < squared(kalman(features, labels, DRIFT)[0], truth) / 10


@pytest.mark.parametrize("outliers", [0, 0.05])
@pytest.mark.parametrize("longest_delay", [0, 100])
def test_intervals_cover_their_share_even_with_labels_out_of_order(outliers, longest_delay):
    features, labels, _ = drifting_stream(2000, 3, DRIFT, outliers=outliers)
    delays = np.random.default_rng(0).integers(0, longest_delay + 1, len(labels))
    _, lower, upper = track(Predictor("particle"), features, labels, delays)
    assert 0.87 <= np.mean((lower <= labels) & (labels <= upper)) <= 0.93


def test_intervals_follow_the_coverage_setting_and_are_no_wider_than_needed():
    features, labels, _ = drifting_stream(3000, 3, DRIFT)
    _, lower, upper = track(Predictor("particle", coverage=0.5), features, labels)
    assert np.mean((lower <= labels) & (labels <= upper)) == pytest.approx(0.5, abs=0.02)
    exact = 2 * 0.6745 * np.sqrt(kalman(features, labels, DRIFT)[1])
    assert np.mean((upper - lower)[500:] / exact[500:]) == pytest.approx(1, abs=0.06)


def own_forecasts(swarm, n, question):
    """Each particle's normal law of the label, from copies of the filter that give that particle all the weight."""
    for i in range(n):
        alone = Predictor.load(swarm.save())
        state = alone._model.memory().state
        state[STATE_WORDS + n :][:n] = np.arange(n) == i
        state[:STATE_WORDS].view(STATE)["widening"] = 0
        age = state[STATE_WORDS + 2 * n :][:PARTICLE_WORDS].view(PARTICLE)["age"][0]
        answer = alone.answer("alone", features=question)
        deviation = (answer["upper"] - answer["prediction"]) / NormalDist().inv_cdf(0.95)
        yield NormalDist(answer["prediction"], deviation * (1 + 4 / age) ** 0.5)


def test_without_resampling_or_movement_it_is_hedge_on_log_loss():
    """Each particle is an expert, which advises the chance that it gave to a narrow band around the label."""
    n, (features, labels, _) = 6, drifting_stream(60, 2, DRIFT)
    swarm = Predictor("particle", particles=n, resample=0, move=False, tails="gaussian")
    hedge = Predictor("hedge", loss="log", eta=1)
    for id, ((a, b), label) in enumerate(zip(features, labels, strict=True)):
        mean = swarm.predict(id, features={"a": a, "b": b})
        if id >= 3:  # The first labels only set the level and the noise.
            laws = list(own_forecasts(swarm, n, {"a": a, "b": b}))
            hedge.predict(id, {i: 1e-3 * law.pdf(label) for i, law in enumerate(laws)})
            weights = np.array(list(hedge.record()["weights"].values()))
            assert weights == pytest.approx(swarm._model.memory().state[STATE_WORDS + n :][:n], abs=1e-9)
            assert mean == pytest.approx(weights @ [law.mean for law in laws])
            hedge.learn(id, 1)
        swarm.learn(id, label)
    assert weights.max() > 0.5


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (5000, 70_000), (1e-30, 0), (1e40, 0), (1, 1e9)])
def test_the_units_of_features_and_labels_do_not_matter(scale, offset):
    features, labels, truth = drifting_stream(2000, 3, DRIFT)
    usual = track(Predictor("particle"), features, labels)[0]
    scaled = track(Predictor("particle"), features * [1e-6, scale, 1] + [0, offset, 1e9], labels * scale + offset)[0]
    assert squared((scaled - offset) / scale, truth) < 1.1 * squared(usual, truth)


@pytest.mark.parametrize("when", [0, 2, 400])
@pytest.mark.parametrize("fault", ["one label", "one feature", "a lasting shift"])
def test_it_recovers_from_a_shock(fault, when):
    features, labels, truth = drifting_stream(1500, 3, DRIFT)
    best = squared(kalman(features, labels, DRIFT)[0], truth, 700)
    if fault == "one label":
        labels[when] = 1e9
    elif fault == "one feature":
        features[when, 0] = 1e9
    else:
        labels[when:] += 1e6
        truth[when:] += 1e6
    assert squared(track(Predictor("particle"), features, labels)[0], truth, 700) < 2 * best


def test_on_advice_it_starts_at_the_priors_mean_and_learns_a_bias_that_no_mix_could():
    assert Predictor("particle", prior={"a": 3, "b": 1}).predict("q", {"a": 0, "b": 8}) == pytest.approx(2)
    random = np.random.default_rng(0)
    labels = 70_000 + 5000 * random.normal(size=1500)
    advice = 0.8 * labels[:, None] + 100 * random.normal(size=(1500, 3))
    advice[random.random(1500) < 0.2, 0] = np.nan
    assert squared(Predictor("particle").run(advice, labels, delay=5), labels) < 110**2


def test_labels_of_zero_and_one_get_a_chance():
    random = np.random.default_rng(0)
    chances = random.beta(0.3, 3, 4000)
    labels = random.random(4000) < chances
    predictions = Predictor("particle").run(np.c_[chances, random.random(4000)], labels)[500:]
    assert 0 <= predictions.min() <= predictions.max() <= 1
    assert np.mean((predictions - chances[500:]) ** 2) < 0.002


def test_the_record_describes_the_model_and_features_may_come_and_go():
    tracker, random = Predictor("particle"), np.random.default_rng(0)
    for id in range(1500):
        features = {"heat": random.normal()} | ({"holiday": 1} if id > 300 and id % 7 == 0 else {})
        tracker.predict(id, features=features)
        tracker.learn(id, 100 + 4 * features["heat"] - 20 * features.get("holiday", 0) + random.normal(0, 0.5))
    record = tracker.record()
    assert record["coefficients"] == pytest.approx({"heat": 4, "holiday": -20}, abs=0.3)
    assert record["noise"] == pytest.approx(0.5, abs=0.1)


def test_a_change_in_a_rare_features_effect_is_not_dismissed_as_outliers():
    random = np.random.default_rng(0)
    features = np.c_[random.normal(size=2000), np.arange(2000) % 50 == 0]
    truth = features[:, 0] + features[:, 1] * np.where(np.arange(2000) < 1000, 5, 500)
    predictions = track(Predictor("particle"), features, truth + random.normal(size=2000))[0]
    assert np.abs(predictions - truth)[1400:].max() < 3


def test_a_restart_changes_nothing_and_the_seed_does():
    features, labels, _ = drifting_stream(200, 2, DRIFT, outliers=0.1)
    steady, restarted, other = Predictor("particle"), Predictor("particle"), Predictor("particle", seed=1)
    for id, (x, label) in enumerate(zip(features, labels, strict=True)):
        answers = [each.predict(id, features={"a": x[0], "b": x[1]}) for each in (steady, restarted, other)]
        restarted = Predictor.load(restarted.save())
        for each in (steady, restarted, other):
            each.learn(id, label)
    assert steady.save() == restarted.save()
    assert answers[0] == answers[1] != answers[2]


def test_the_engine_gives_the_same_answers_and_intervals():
    features, labels, _ = drifting_stream(60, 2, DRIFT, outliers=0.1)
    engine, tracker, answers = Driver(), Predictor("particle", tenant="acme"), []
    events = [control("configure", settings={"learner": "particle"})]
    for id, (a, b) in enumerate(features.tolist()):
        events.append({"tenant": "acme", "id": str(id), "features": {"a": a, "b": b}})
        answers.append({"tenant": "acme", "id": str(id), **tracker.answer(id, features={"a": a, "b": b})})
        for due in (id, id - 2, id - 1) if id % 3 == 2 else ():
            events.append({"tenant": "acme", "id": str(due), "label": labels[due]})
            tracker.learn(due, labels[due])
    engine.send(*events[:50])
    engine.restart()
    engine.send(*events[50:])
    assert engine.predictions == answers


EXTREMES = st.sampled_from([0, 1, -1, 1e-300, 1e-49, 3e-9, 70_000, 1e25, -1e50, 1e50])


@settings(max_examples=200)
@given(arrays(float, (40, 3), elements=EXTREMES), st.booleans(), st.sampled_from([{}, {"tails": "gaussian"}, STATED]))
def test_extreme_values_leave_every_answer_finite(table, as_advice, options):
    tracker = Predictor("particle", particles=4, **options)
    for id, (a, b, label) in enumerate(table.tolist()):
        answer = tracker.answer(id, **{"advice" if as_advice else "features": {"a": a, "b": b}})
        assert abs(answer["prediction"]) <= 1e50
        assert id < 2 or -np.inf < answer["lower"] <= answer["prediction"] <= answer["upper"] < np.inf
        tracker.learn(id, label)
    assert not as_advice or sum(tracker.record()["weights"].values()) == pytest.approx(1)


@given(arrays(float, st.integers(1, 20), elements=st.integers(0, 9)).filter(np.any), st.floats(0, 0.999))
def test_resampling_gives_each_particle_its_share_of_children_and_leaves_survivors_in_place(sizes, draw):
    weights, parents = sizes / sizes.sum(), np.empty(len(sizes), np.int64)
    choose_parents(weights, draw, parents)
    assert np.all(np.abs(np.bincount(parents, minlength=len(sizes)) - weights * len(sizes)) < 1 + 1e-9)
    assert np.all(parents[parents] == parents)


def test_half_a_model_is_refused():
    with pytest.raises(InputError, match="all of noise, drift and spread"):
        Predictor("particle", noise=1)
