"""Quantiles from the tenant's own errors."""

import numpy as np
import pytest

from hedgerow import Predictor

LEVELS = [0.05, 0.5, 0.95]


def play(predictor, advice, labels, delay=0, places=None):
    """The predictions, and a row of quantiles for each."""
    answers = []
    for now in range(len(labels) + delay):
        if now < len(labels):
            answers.append(predictor.answer(now, dict(enumerate(advice[now])), **(places[now] if places else {})))
        if now >= delay:
            predictor.learn(now - delay, labels[now - delay])
    quantiles = np.array([list(answer.get("quantiles", {}).values()) for answer in answers])
    return [answer["prediction"] for answer in answers], quantiles


def covered(quantiles, labels):
    return (quantiles[:, 0] <= labels) & (labels <= quantiles[:, -1])


def stream(kind, count, seed=0):
    dice = np.random.default_rng(seed)
    level = 100 + dice.normal(size=count).cumsum()
    errors = {
        "normal": dice.normal(size=count),
        "skewed": dice.exponential(size=count) ** 1.5,
        "bursts": dice.normal(size=count) * np.where(np.arange(count) // 250 % 2, 6, 1),
        "persistent": np.convolve(dice.normal(size=count + 7), np.ones(8), "valid"),
    }[kind]
    return level[:, None] + 0.3 * dice.normal(size=(count, 3)), level + errors


@pytest.mark.parametrize("delay", [0, 20])
@pytest.mark.parametrize("kind", ["normal", "skewed", "bursts", "persistent"])
def test_point_forecasts_get_calibrated_quantiles_that_never_cross(kind, delay):
    (advice, labels), predictor = stream(kind, 3000), Predictor(quantiles=LEVELS)
    _, quantiles = play(predictor, advice, labels, delay)
    assert (np.diff(quantiles) >= 0).all() and 0.87 <= covered(quantiles, labels).mean() <= 0.93
    below = (labels[:, None] <= quantiles).mean(axis=0)
    assert list(predictor.record()["coverage"].values()) == pytest.approx(below)
    assert below == pytest.approx(LEVELS, abs=0.04)


@pytest.mark.parametrize("settings", [{}, {"learner": "hedge"}, {"loss": "absolute"}, {"panel": True}])
def test_the_predictions_and_the_accounts_are_as_without_them(settings):
    (advice, labels), places = stream("persistent", 200), [{"series": turn % 3} for turn in range(200)]
    plain, ranged = Predictor(**settings), Predictor(**settings, quantiles=LEVELS)
    places = places if settings else None
    assert play(plain, advice, labels, 3, places)[0] == play(ranged, advice, labels, 3, places)[0]
    assert plain.record().items() < ranged.record().items()


def test_each_series_and_horizon_has_its_own_width_and_a_new_series_is_covered():
    dice, count = np.random.default_rng(2), 6000
    series, horizons = np.arange(count) // 3 % 10, np.arange(count) % 3 + 1
    series[4500:] = np.arange(4500, count) // 3
    scales = 10.0 ** (series % 5)
    advice = scales[:, None] * (100 + dice.normal(size=(count, 4)))
    labels = scales * (100 + horizons**2 * dice.normal(size=count))
    places = [{"series": int(it), "horizon": int(ahead)} for it, ahead in zip(series, horizons, strict=True)]
    inside = covered(play(Predictor(quantiles=LEVELS), advice, labels, 30, places)[1], labels)
    later = np.arange(count) > 1000
    for group in (series % 5 == 0, series % 5 == 4, horizons == 1, horizons == 3, series > 10):
        assert 0.85 < inside[group & later].mean() < 0.95


@pytest.mark.parametrize("at", [0, 300])
def test_a_wild_label_or_wild_advice_does_not_widen_them_for_long(at):
    advice, labels = stream("normal", 1200)
    labels[at], advice[at + 1, 0] = 1e9, 1e9
    _, quantiles = play(Predictor(quantiles=LEVELS), advice, labels)
    assert 2.5 < np.ptp(quantiles[-300:], axis=1).mean() < 5


def test_a_table_teaches_them_and_other_levels_keep_what_was_learned():
    advice, labels = stream("normal", 2000)
    predictor = Predictor(quantiles=LEVELS)
    predictor.run(advice, labels)
    predictor.configure(quantiles=[0.16, 0.84])
    answer = predictor.answer(1, {"0": 99.7, "1": 100.0, "2": 100.3})
    assert list(answer["quantiles"].values()) == pytest.approx([99, 101], abs=0.3)


def test_they_go_with_features_beside_the_advice():
    (advice, labels), places = stream("normal", 200), [{"features": {"odd": turn % 2}} for turn in range(200)]
    plain, ranged = Predictor(), Predictor(quantiles=LEVELS)
    assert play(plain, advice, labels, 3, places)[0] == play(ranged, advice, labels, 3, places)[0]
    first = ranged.answer("q", {"0": 1.0}, features={"odd": 1})
    assert Predictor.load(ranged.save()).answer("q", {"0": 1.0}, features={"odd": 1}) == first
