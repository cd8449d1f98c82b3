"""Labels and models as production has them: only positives are labelled, and new models join."""

import numpy as np
import pytest

from hedgerow import Predictor
from tests.support.advice import GUARDED, loads, square_loss

NAMES = ["fair", "noisy", "loud"]


def rare_events(rounds, seed=0):
    """About 1% positives. Two models are about right, and the last says ten times too much."""
    rng = np.random.default_rng(seed)
    chances = 1 / (1 + np.exp(5 - rng.normal(size=rounds)))
    advice = chances[:, None] * np.exp(rng.normal(size=(rounds, 3)) * [0.2, 0.5, 0.2]) * [1, 1, 10]
    return np.minimum(advice, 0.99), (rng.random(rounds) < chances) * 1.0


def log_losses(chances, labels):
    return -np.log(np.where(labels, chances, 1 - chances))


def with_late_zeros(learner, advice, labels, wait):
    """A positive is labelled at once, and a negative after so many questions."""
    predictions = []
    for now, row in enumerate(advice.tolist()):
        predictions.append(learner.predict(now, dict(zip(NAMES, row, strict=True))))
        if labels[now]:
            learner.learn(now, 1)
        if now >= wait and not labels[now - wait]:
            learner.learn(now - wait, 0)
    return np.array(predictions)


@pytest.mark.parametrize("name", GUARDED)
@pytest.mark.parametrize("early", [False, True])
def test_positives_alone_leave_it_at_the_plain_mean(name, early):
    (advice, labels), learner = rare_events(4000), Predictor(name, loss="log")
    labels[:40], labels[0] = 0, early  # One that comes before many questions have gone unlabelled is learned.
    predictions = with_late_zeros(learner, advice, labels, wait=4000)
    late = slice(np.flatnonzero(labels[1:])[0] + 2, None)
    assert predictions[late] == pytest.approx(advice[late].mean(axis=1))
    regret = (log_losses(predictions, labels) - log_losses(advice[:, 2], labels))[labels == 1].sum()
    assert 10 < regret <= learner.record()["bound"]


@pytest.mark.parametrize("name", GUARDED)
def test_zeros_that_come_late_find_it_unspoiled(name):
    advice, labels = rare_events(12_000, seed=1)
    own = log_losses(with_late_zeros(Predictor(name, loss="log"), advice, labels, wait=6000), labels)
    plain = log_losses(advice.mean(axis=1), labels)
    assert own[3000:6000].mean() <= plain[3000:6000].mean() * (1 + 1e-9)
    assert own[6000:].mean() < 0.9 * plain[6000:].mean()


@pytest.mark.parametrize("name", GUARDED)
def test_a_few_questions_that_wait_do_not_make_labels_one_sided(name):
    learner = Predictor(name)
    for id in range(5):
        learner.predict(id, {"a": 0, "b": 1})
    learner.learn(0, 1)
    assert learner.record()["weights"]["b"] > 0.5


@pytest.mark.parametrize("loss", ["log", "square"])
@pytest.mark.parametrize("seed", range(3))
def test_a_bad_newcomer_has_little_say_before_its_labels_and_after(loss, seed):
    advice, labels = rare_events(26_000, seed)
    advice[:20_000, 2] = np.nan
    usual, predictions = (Predictor(loss=loss).run(table, labels, delay=2000) for table in (advice[:, :2], advice))
    for part, leeway in ((slice(20_000, 22_000), 0.01), (slice(22_000, None), 0.1)):
        assert predictions[part].mean() == pytest.approx(usual[part].mean(), rel=leeway)
    auto = Predictor(loss=loss)
    auto.run(advice[:20_100], labels[:20_100], NAMES)
    assert auto.record()["on_trial"] == ["loud"]


@pytest.mark.parametrize("loss", ["square", "absolute"])
@pytest.mark.parametrize("others", [1, 3, 6])
def test_a_far_better_newcomer_wins_within_200_labels(loss, others):
    rng, auto = np.random.default_rng(others), Predictor(loss=loss)
    labels = 5 * rng.normal(size=20_200)
    advice = labels[:, None] + rng.normal(size=(20_200, others + 1)) * [0.1, *[1] * others]
    advice[:20_000, 0] = np.nan
    predictions = auto.run(advice, labels)
    assert auto.record()["weights"]["0"] > 0.8
    assert "on_trial" not in auto.record()
    assert square_loss(predictions[-50:], labels[-50:]) < 2 * square_loss(advice[-50:, 0], labels[-50:])


def test_a_newcomer_like_the_others_ends_its_trial_and_helps():
    rng, auto = np.random.default_rng(7), Predictor()
    advice, labels = rng.normal(size=(9000, 3)), np.zeros(9000)
    advice[:5000, 2] = np.nan
    assert square_loss(auto.run(advice, labels)[6000:], labels[6000:]) < 0.36  # Two experts give 1/2, and three 1/3.
    assert "on_trial" not in auto.record()


def test_a_newcomer_gives_the_correction_no_more_room():
    auto = Predictor()
    auto.run([[100, 101]] * 500, [110] * 500, ["a", "b"])
    assert auto.predict("q", {"a": 100, "b": 101, "new": 120}) == pytest.approx(101, abs=0.1)


def test_a_newcomer_takes_over_at_once_when_it_alone_answers():
    auto = Predictor()
    auto.run(*loads(2))
    assert auto.predict("q", {"new": 5}) == 5


@pytest.mark.parametrize("name", GUARDED)
def test_an_expert_that_was_once_right_from_afar_is_muted_again_in_time(name):
    advice, labels = loads(4, 12_001)
    advice[[500, 600, 12_000], 0] += 1e6
    labels[500] += 1e6
    predictions = Predictor(name).run(advice, labels)
    assert predictions[600] > 100_000 > predictions[12_000]


def test_a_burst_of_wild_labels_is_not_tolerated_for_good():
    advice, labels = loads(4, 21_000)
    clean = Predictor().run(advice, labels)
    labels[500:520] = labels[20_000] = 1e8
    after = slice(20_001, None)
    auto, without = Predictor(), Predictor()
    predictions = auto.run(advice, labels)
    labels[20_000] = clean[20_000]
    usual = without.run(advice, labels)
    assert square_loss(predictions[after], labels[after]) < 1.05 * square_loss(usual[after], labels[after])
    assert auto.record()["bound"] > without.record()["bound"] + 1e10  # The last was drawn in, and allowed for.
