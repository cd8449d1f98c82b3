import numpy as np
import pytest

from hedgerow import Predictor
from tests.support.advice import LOSSES, PRIOR, chances, play, predictions_of


def literal(history):
    if not history.any():
        return PRIOR
    return PRIOR * np.maximum(history.sum(axis=0), 0) / ((history**2).max() + (history**2).sum(axis=0))


@pytest.mark.parametrize("loss", LOSSES)
def test_it_follows_its_rule(loss):
    stream = chances()
    assert predictions_of("ml-poly", *stream, loss) == pytest.approx(play(literal, *stream, loss), rel=1e-9)


def test_a_certain_and_wrong_prediction_does_not_freeze_it_under_the_log_loss():
    learner = Predictor("ml-poly", loss="log")
    predictions = learner.run([[0.0, 0.9]] * 300, [0] * 20 + [1] * 280)
    assert predictions[20] < 1e-9
    assert predictions[-1] > 0.85
    assert learner.record()["bound"] < 500
