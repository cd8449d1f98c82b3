import numpy as np
import pytest

from tests.support.advice import LOSSES, PRIOR, chances, play, predictions_of, within_range


def literal(history):
    if not history.any():
        return PRIOR
    regrets, peaks = within_range(history)
    rates = 1 / np.maximum(2 * peaks[:, None], np.sqrt(np.cumsum(regrets**2, axis=0) / np.log(len(PRIOR))))
    played = np.vstack([np.full(len(PRIOR), 1 / (2 * peaks[0])), rates[:-1]])
    return PRIOR * rates[-1] * np.exp(rates[-1] * (regrets - played * regrets**2).sum(axis=0))


@pytest.mark.parametrize("loss", LOSSES)
def test_it_follows_its_rule(loss):
    stream = chances(200)
    assert predictions_of("boa", *stream, loss) == pytest.approx(play(literal, *stream, loss), rel=1e-9)
