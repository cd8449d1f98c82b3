"""The rules of opera, poold and River at their defaults, for the square loss, so that they can run on any set.

opera is an R package, so these are written from the rules' definitions. ``accuracy.py --check-peers`` compares them
with figures that the real packages gave.

opera and River have no notion of delay: they get the weights that they held ``delay`` rounds earlier.
"""

import numpy as np
from numba import njit


@njit(cache=True)
def _softmax(scores):
    weights = np.exp(scores - scores.max())
    return weights / weights.sum()


@njit(cache=True)
def _regrets(weights, advice, label):
    prediction = (weights * advice).sum()
    return 2 * (prediction - label) * (prediction - advice)


@njit(cache=True)
def ml_poly(advice, labels):
    played = np.full(advice.shape, 1 / advice.shape[1])
    regret, squares, peak = np.zeros(advice.shape[1]), np.zeros(advice.shape[1]), 0.0
    for t in range(len(labels)):
        if regret.max() > 0:
            played[t] = np.maximum(regret, 0) / (squares + peak)
            played[t] /= played[t].sum()
        step = _regrets(played[t], advice[t], labels[t])
        regret, squares, peak = regret + step, squares + step**2, max(peak, (step**2).max())
    return played


@njit(cache=True)
def boa(advice, labels):
    played = np.full(advice.shape, 1 / advice.shape[1])
    regret, squares = np.zeros(advice.shape[1]), np.zeros(advice.shape[1])
    for t in range(len(labels)):
        if squares.min() > 0:
            played[t] = _softmax(regret / np.sqrt(squares) - np.log(squares) / 2)
        step = _regrets(played[t], advice[t], labels[t])
        squares += 2.2 * step**2
        regret += step - step**2 / np.sqrt(squares + 1e-300)
    return played


@njit(cache=True)
def ml_prod(advice, labels):
    experts = advice.shape[1]
    played = np.empty(advice.shape)
    scores, squares, peaks, rates = np.zeros(experts), np.ones(experts), np.full(experts, 1e-300), np.ones(experts)
    for t in range(len(labels)):
        played[t] = _softmax(scores + np.log(rates))
        step = _regrets(played[t], advice[t], labels[t])
        squares, peaks = squares + step**2, np.maximum(peaks, np.abs(step))
        before, rates = rates, np.minimum(0.5 / peaks, np.sqrt(np.log(experts) / squares))
        scores = scores * rates / before + np.log1p(rates * step)
    return played


@njit(cache=True)
def calibrated(advice, labels, shares):
    """Fixed share with the best rate and share so far. The grid of rates widens when the best is at its edge."""
    rounds, experts = advice.shape
    first = 0
    while first < rounds - 1 and np.ptp(advice[first]) == 0:
        first += 1
    start = np.abs(_regrets(np.full(experts, 1 / experts), advice[first], labels[first])).mean()
    rates = 2.0 ** np.arange(-30, 16) / start
    low = high = best = 30
    best_share = len(shares) // 2
    scores, totals = np.zeros((len(rates), len(shares), experts)), np.zeros((len(rates), len(shares)))
    played = np.empty(advice.shape)
    for t in range(rounds):
        played[t] = _softmax(scores[best, best_share])
        for r, s in np.ndindex(totals.shape):
            weights = _softmax(scores[r, s])
            totals[r, s] += ((weights * advice[t]).sum() - labels[t]) ** 2
            scores[r, s] += rates[r] * _regrets(weights, advice[t], labels[t])
            if shares[s] > 0:
                scores[r, s] = np.log(shares[s] / experts + (1 - shares[s]) * _softmax(scores[r, s]))
        best_share, offset = divmod(totals[low : high + 1].T.copy().argmin(), high + 1 - low)
        best = low + offset
        high = min(high + 3, len(rates) - 1) if best == high else high
        low = max(low - 3, 0) if best == low else low
    return played


def river_ewa(advice, labels):
    """``EWARegressor``, with its weights normalised so that they do not underflow."""
    totals = np.cumsum((advice - labels[:, None]) ** 2, axis=0)
    return np.array([_softmax(-0.5 * row) for row in np.vstack([0 * totals[0], totals[:-1]])])


@njit(cache=True)
def dorm_plus(advice, labels, delay):
    played = np.full(advice.shape, 1 / advice.shape[1])
    regret = np.zeros(advice.shape[1])
    for t in range(delay + 1, len(labels)):
        s = t - delay - 1
        regret = np.maximum(regret + _regrets(played[s], advice[s], labels[s]), 0)
        if regret.sum() > 0:
            played[t] = regret / regret.sum()
    return played


@njit(cache=True)
def _leader(losses, temperature):
    if temperature > 1e-8:
        return _softmax(-losses / temperature)
    return (losses == losses.min()) / (losses == losses.min()).sum()


@njit(cache=True)
def _mix_gap(weights, losses, totals, temperature):
    if temperature <= 1e-8:
        return (totals * weights).sum() - totals.min()
    least = losses[weights > 0].min()
    mixed = (weights * np.exp(np.minimum(least - losses, 0) / temperature)).sum()
    return temperature * np.log(mixed) + (losses * weights).sum() - least


@njit(cache=True)
def adahedge_d(advice, labels, delay):
    rounds, experts = advice.shape
    played, gradients = np.full(advice.shape, 1 / experts), np.zeros(advice.shape)
    totals, heat = np.zeros(experts), np.zeros(rounds)
    for t in range(delay + 1, rounds):
        s = t - delay - 1
        gradients[s] = -_regrets(played[s], advice[s], labels[s])
        totals += gradients[s]
        unseen = gradients[max(0, s - delay) : s + 1].sum(axis=0)
        scale = 2 * ((played[s] * advice[s]).sum() - labels[s])
        part = min(1.0, np.abs(scale * advice[s]).max() / max(np.abs(unseen).max(), 1e-300))
        between = _leader(totals - part * unseen, heat[s])
        gap = min(
            (gradients[s] * (played[s] - _leader(totals, heat[s]))).sum(),
            _mix_gap(played[s], unseen, totals, heat[s]),
            _mix_gap(between, part * unseen, totals, heat[s]) + (gradients[s] * (played[s] - between)).sum(),
        )
        heat[t] = heat[t - 1] + max(gap, 0.0) / np.log(experts)
        played[t] = _leader(totals, heat[t])
    return played


def mean_losses(table, delays):
    """Each peer's mean square loss, by delay and then by name."""
    advice, labels = np.ascontiguousarray(table[:, :-1]), table[:, -1].copy()
    undelayed = {
        "opera_MLpol": ml_poly(advice, labels),
        "opera_MLprod": ml_prod(advice, labels),
        "opera_BOA": boa(advice, labels),
        "opera_EWA": calibrated(advice, labels, np.zeros(1)),
        "opera_FS": calibrated(advice, labels, 10.0 ** np.arange(-4, 0)),
        "river_EWA_normalised": river_ewa(advice, labels),
    }
    result = {}
    for delay in delays:
        played = {name: rows[np.maximum(np.arange(len(labels)) - delay, 0)] for name, rows in undelayed.items()}
        played["poold_dormplus"] = dorm_plus(advice, labels, delay)
        played["poold_adahedged"] = adahedge_d(advice, labels, delay)
        result[delay] = {name: np.mean(((rows * advice).sum(axis=1) - labels) ** 2) for name, rows in played.items()}
    return result
