import numpy as np
import pytest
from scipy.integrate import quad

from hedgerow.learners.experts.squint import evidence
from tests.support.advice import LOSSES, PRIOR, chances, play, predictions_of, within_range


def integral(regret, squares, top):
    points = top * np.logspace(-8, -1, 8)
    return quad(lambda eta: np.exp(eta * regret - eta**2 * squares), 0, top, points=points, epsabs=0, epsrel=1e-11)[0]


def literal(history):
    if not history.any():
        return PRIOR
    regrets, peaks = within_range(history)
    return PRIOR * [integral(column.sum(), column @ column, 1 / (2 * peaks[-1])) for column in regrets.T]


@pytest.mark.parametrize("loss", LOSSES)
def test_it_follows_its_rule(loss):
    stream = chances()
    assert predictions_of("squint", *stream, loss) == pytest.approx(play(literal, *stream, loss), rel=1e-8)


@pytest.mark.parametrize("squares", [0, 1e-12, 1e-9, 1e-4, 1, 50, 1e4, 1e7])
@pytest.mark.parametrize("regret", [-1e6, -300, -2, -1e-5, 0, 1e-5, 3, 40])
def test_the_closed_form_is_the_integral(regret, squares):
    assert evidence(float(regret), float(squares)) == pytest.approx(integral(regret, squares, 1), rel=1e-8)
