"""How often a verdict's interval holds the true gain, on simulated losses."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.signal import lfilter

from hedgerow.events.settings import TenantSettings
from hedgerow.model import scoring
from hedgerow.model.plan import plan_for
from hedgerow.replay.verdicts.judging import Verdict
from hedgerow.replay.verdicts.periods import LOSS, OWN, Periods
from hedgerow.replay.verdicts.scores import Stretch
from hedgerow.reports.intervals import excess_interval

TRIALS, DAY = 400, 86_400_000


def persistent(random, times, series, persistence):
    """Of variance 1."""
    noise = random.normal(size=(times + 300, series))
    return lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], noise, axis=0)[300:]


def rounds_of(own, mean, days=0):
    rounds = np.zeros((len(own), scoring.VALUES))
    rounds[:, scoring.ORDER], rounds[:, scoring.TIME] = np.arange(len(own)), days * DAY
    rounds[:, scoring.FORM], rounds[:, scoring.WEIGHT] = scoring.LOSSES, 1
    rounds[:, scoring.OWN], rounds[:, scoring.MEAN] = own, mean
    return rounds


def periods_of(*batches):
    periods = Periods(())
    for rounds in batches:
        periods.add((), rounds, 0, 0.5)
    return periods


def against_mean(rounds):
    return Verdict({"auto": Stretch(plan_for(TenantSettings()), 0, periods_of(rounds))}).against_mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("times", "series", "persistence", "tails"),
    [
        (100, 1, 0, None),
        (2000, 1, 0.9, None),
        (2000, 1, 0.9, 5),
        (40, 50, 0, None),
        (300, 20, 0.7, None),
        (100, 1, 0.9, None),
    ],
    ids=["independent", "serial", "heavy tails", "panel", "serial panel", "long runs"],
)
def test_the_interval_holds_the_true_gain(times, series, persistence, tails):
    """Half the variance of a panel's errors is common to its series. The true loss is 19% less than the mean's."""
    random, held, naive, widths, found = np.random.default_rng(times + series), 0, 0, [], []
    for _ in range(TRIALS):
        first, second = (
            (persistent(random, times, 1, persistence) + persistent(random, times, series, persistence)).ravel()
            for _ in range(2)
        )
        scale = tails / random.chisquare(tails, len(first)) if tails else 1
        own, mean = scale * (0.9 * first) ** 2, scale * (0.6 * first + 0.8 * second) ** 2
        days = 20_000 + np.arange(times).repeat(series) if series > 1 else 0
        comparison = against_mean(rounds_of(own, mean, days))
        low, high = comparison.interval
        held += low <= -0.19 <= high
        naive += abs((own - 0.81 * mean).mean()) <= 1.96 * (own - 0.81 * mean).std() / np.sqrt(len(own))
        widths.append(high - low), found.append(comparison.share)
    assert (0.87 if times * (1 - persistence) <= 10 else 0.92) <= held / TRIALS <= 0.99
    assert np.median(widths) < 1.4 * 2 * 1.96 * np.std(found)
    assert naive / TRIALS < 0.8 or (series, persistence) == (1, 0)  # An interval for independent rounds would fail.


def test_periods_do_not_depend_on_batches_or_on_the_order_of_dates():
    random = np.random.default_rng(0)
    rounds = rounds_of(*random.integers(9, size=(2, 3000)), random.integers(-400, 400, 3000))
    cuts = [0, *sorted(random.integers(3000, size=40)), 3000]
    whole, parts = periods_of(rounds), periods_of(*(rounds[a:b] for a, b in pairwise(cuts)))
    ordered = periods_of(rounds[rounds[:, scoring.TIME].argsort()])
    assert 64 <= len(whole.sums) <= 128 and (whole.times[1:, 0] > whole.times[:-1, 1]).all()
    assert all(whole.matches(it) and (whole.sums == it.sums).all() for it in (parts, ordered))


@pytest.mark.parametrize("before", [1, 2, 3])
def test_periods_can_be_cut_down_to_their_total(before):
    rounds = rounds_of(np.arange(9), np.ones(9))
    periods = periods_of(rounds[:before])
    periods.limit = 1
    periods.add((), rounds[before:], 0, 0.5)
    assert periods.sums[:, OWN, LOSS].tolist() == [36]


def test_one_wild_period_decides_nothing_alone():
    periods = np.ones((50, 4))
    periods[:, [0, 2]] += np.random.default_rng(0).random((50, 2))
    periods[7, [0, 2]] = 1e6, 2e6
    low, high = excess_interval(periods, relative=True)
    assert low < -0.49 and high > 0
    periods[:, 0] /= 2
    assert excess_interval(periods, relative=True)[1] < 0
