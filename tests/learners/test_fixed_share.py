import math

import numpy as np
import pytest

from hedgerow import InputError, Predictor
from tests.support.advice import LOSSES, PRIOR, chances, play, predictions_of


def literal(rate, share):
    def weigh(history):
        weights = PRIOR
        for t, regrets in enumerate(history, 1):
            weights = weights * np.exp(rate(history[:t]) * regrets)
            weights = (1 - share(t)) * weights / weights.sum() + share(t) * PRIOR
        return weights

    return weigh


@pytest.mark.parametrize("loss", LOSSES)
def test_it_follows_its_rule(loss):
    stream, rule = chances(), literal(lambda _: 5, lambda _: 0.05)
    expected = play(rule, *stream, loss, linearised=False)
    assert predictions_of("fixed-share", *stream, loss, eta=5, alpha=0.05) == pytest.approx(expected, rel=1e-9)


def test_it_tunes_itself_by_default():
    def rate(history):
        squared_ranges = np.cumsum(np.ptp(history, axis=1) ** 2)
        return np.sqrt(4 * np.log(4 * np.arange(2, len(history) + 2)) / squared_ranges).min()

    stream = chances(40, sleep=0)
    expected = play(literal(rate, lambda t: 1 / (t + 1)), *stream, "square", linearised=False)
    assert predictions_of("fixed-share", *stream, "square") == pytest.approx(expected, rel=1e-9)


def test_with_no_share_it_is_hedge():
    stream = chances()
    expected = predictions_of("hedge", *stream, "square", eta=3)
    assert predictions_of("fixed-share", *stream, "square", eta=3, alpha=0) == pytest.approx(expected, rel=1e-9)


def test_it_beats_every_fixed_expert_when_the_best_changes_and_publishes_the_textbook_bound():
    learner = Predictor("fixed-share", eta=2, alpha=0.01)
    learner.run([[0, 1]] * 600, [0] * 200 + [1] * 200 + [0] * 200)
    record = learner.record()
    assert record["loss"] < 10 < record["best_loss"]
    assert record["bound"] == pytest.approx((math.log(2) - 600 * math.log(0.99)) / 2 + 2 * 600 / 8)


@pytest.mark.parametrize("parameters", [{"alpha": 1}, {"alpha": -0.1}, {"eta": 0}])
def test_bad_parameters_are_refused(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        Predictor("fixed-share", **parameters)
