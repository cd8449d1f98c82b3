"""Streams of expert advice, and the plain loop that literal versions of the second-order learners run in."""

import numpy as np

from hedgerow import Predictor
from hedgerow.learners.losses import CODES, loss_of, slope_of

SECOND_ORDER = ["fixed-share", "ml-poly", "boa", "squint"]
GUARDED = ["auto", *SECOND_ORDER]
LOSSES = ["square", "absolute", "pinball", "log"]
QUANTILE = 0.8
PRIOR = np.array([0.4, 0.1, 0.3, 0.2])


def chances(rounds=80, sleep=0.2):
    """Four tame experts, so that the guard has nothing to do. The last joins late, and all but the first nap."""
    rng = np.random.default_rng(0)
    labels = rng.uniform(0.3, 0.7, rounds)
    advice = np.clip(labels[:, None] + rng.uniform(-1, 1, (rounds, 4)) * [0.1, 0.15, 0.2, 0.25], 0.05, 0.95)
    if sleep:
        advice[:, 1:][rng.random((rounds, 3)) < sleep] = np.nan
        advice[:10, 3], advice[0] = np.nan, [0.4, 0.5, 0.6, np.nan]
    return advice, labels


def loads(experts, rounds=1200, seed=0):
    """Values near 70,000. The first expert is the best."""
    rng = np.random.default_rng(seed)
    signal = 70_000 + 5000 * np.sin(np.arange(rounds) / 20) + 1000 * rng.normal(size=rounds)
    advice = signal[:, None] + rng.normal(size=(rounds, experts)) * np.linspace(300, 1500, experts)
    return advice, signal + 200 * rng.normal(size=rounds)


def play(weigh, advice, labels, loss, linearised=True):
    """The predictions of a rule that gives weights from the table of all regrets so far, which are 0 in sleep."""
    history, predictions = np.zeros((0, advice.shape[1])), []
    for row, label in zip(advice, labels, strict=True):
        awake = ~np.isnan(row)
        weights = weigh(history) * awake
        weights = weights if weights.any() else PRIOR * awake
        said = weights[awake] @ row[awake] / weights.sum()
        if linearised:
            regrets = slope_of(CODES[loss], QUANTILE, said, label) * (said - row)
        else:
            own, *others = (loss_of(CODES[loss], QUANTILE, value, label) for value in (said, *row))
            regrets = own - np.array(others)
        history = np.vstack([history, np.where(awake, regrets, 0)])
        predictions.append(said)
    return predictions


def predictions_of(name, advice, labels, loss, **parameters):
    prior = {str(i): share for i, share in enumerate(PRIOR.tolist())}
    return Predictor(name, loss=loss, quantile=QUANTILE, prior=prior, **parameters).run(advice, labels)


def within_range(history):
    """Each round's regrets, scaled down to the largest before it, and the largest of all after each round."""
    peaks = np.maximum.accumulate(np.abs(history).max(axis=1))
    return history * (np.append(peaks[:1], peaks[:-1]) / peaks)[:, None], peaks


def square_loss(predictions, labels):
    return np.mean((predictions - labels) ** 2)
