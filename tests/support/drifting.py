"""A drifting linear model, and the Kalman filter that is exact for it."""

import numpy as np


def drifting_stream(rounds, width, drift, seed=0, outliers=0.0):
    """Features, labels, and the labels without their noise. The noise and the first coefficients have variance 1."""
    random = np.random.default_rng(seed)
    features = random.normal(size=(rounds, width))
    steps = random.normal(0, drift, (rounds, width))
    steps[0] = random.normal(size=width)
    truth = (features * steps.cumsum(axis=0)).sum(axis=1)
    noise = random.normal(size=rounds) * np.where(random.random(rounds) < outliers, 30, 1)
    return features, truth + noise, truth


def kalman(features, labels, drift, noise=1.0, spread=1.0):
    """The mean and the variance of each label, given those before it."""
    width = features.shape[1]
    mean, covariance, forecasts = np.zeros(width), spread**2 * np.eye(width), []
    for x, label in zip(features, labels, strict=True):
        gain = covariance @ x
        variance = noise**2 + x @ gain
        forecasts.append((x @ mean, variance))
        mean = mean + gain * (label - x @ mean) / variance
        covariance = covariance - np.outer(gain, gain) / variance + drift**2 * np.eye(width)
    return np.array(forecasts).T


def track(predictor, features, labels, delays=0):
    """Each answer's prediction, lower and upper end. Label t lands just after question t + delays[t]."""
    due = np.arange(len(labels)) + delays
    waiting, answers = list(np.argsort(due, kind="stable")[::-1]), []
    for now, values in enumerate(features.tolist()):
        answer = predictor.answer(now, features={f"x{k}": value for k, value in enumerate(values)})
        answers.append([answer[field] for field in ("prediction", "lower", "upper")])
        while waiting and due[waiting[-1]] <= now:
            predictor.learn(waiting[-1], labels[waiting.pop()])
    return np.array(answers, float).T
