"""Further sets of expert advice, for judging a learner on data that it was not designed on.

Each is built on demand: from a seeded generator, or by running ordinary models over a data set that ships with
scikit-learn, River or statsmodels. ``DEVELOPMENT`` guided the design of ``auto``; ``HELD_OUT`` did not.
A set is a table with a column per expert and the label last.
"""

import importlib
import itertools
from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

# Generators: each returns the experts' errors, or a whole table.


def _wander(rng, shape, memory):
    """Autoregressive noise of unit variance."""
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=shape), axis=0)


def _around_signal(rng, errors, noise):
    """Experts that miss a seasonal signal by ``errors``, and labels that miss it by ``noise``."""
    rounds = len(errors)
    signal = 100 + 10 * np.sin(np.arange(rounds) / 15) + 5 * rng.normal(size=rounds)
    return np.column_stack([signal[:, None] + errors, signal + noise])


def independent(rng, rounds, experts):
    errors = rng.normal(size=(rounds, experts)) * rng.uniform(0.5, 3, experts)
    return _around_signal(rng, errors, rng.normal(size=rounds))


def equals(rng, rounds, experts):
    return _around_signal(rng, rng.normal(size=(rounds, experts)), rng.normal(size=rounds))


def correlated(rng, rounds, experts):
    shared = rng.normal(size=(rounds, 3)) @ rng.normal(0.5, 1, size=(3, experts))
    errors = shared + 0.5 * rng.normal(size=(rounds, experts)) + rng.normal(size=experts)
    return _around_signal(rng, errors, rng.normal(size=rounds))


def one_good(rng, rounds, experts):
    errors = 3 * rng.normal(size=(rounds, experts)) + 4
    errors[:, experts // 2] = 0.3 * rng.normal(size=rounds)
    return _around_signal(rng, errors, 0.5 * rng.normal(size=rounds))


def switching(rng, rounds, experts, spell):
    leader = rng.integers(experts, size=rounds)[np.cumsum(rng.random(rounds) < 1 / spell)]
    size = np.where(np.arange(experts) == leader[:, None], 0.3, 2.5)
    return _around_signal(rng, size * rng.normal(size=(rounds, experts)), 0.7 * rng.normal(size=rounds))


def drifting(rng, rounds, experts, memory):
    errors = 2 * _wander(rng, (rounds, experts), memory) + rng.normal(size=(rounds, experts))
    return _around_signal(rng, errors, rng.normal(size=rounds))


def decaying(rng, rounds, experts):
    """Models that go stale, each at its own pace."""
    age = np.linspace(0, 1, rounds)[:, None]
    errors = rng.normal(size=(rounds, experts)) * (rng.uniform(0.3, 2, experts) + age * rng.uniform(0, 3, experts))
    return _around_signal(rng, errors + age * rng.normal(1, 2, experts), rng.normal(size=rounds))


def reshuffled(rng, rounds, experts):
    """A long calm, after which the experts trade places."""
    errors = rng.normal(size=(rounds, experts)) * rng.uniform(0.5, 3, experts) + rng.normal(0, 1.5, experts)
    errors[-rounds // 5 :] = np.roll(errors[-rounds // 5 :], 1, axis=1)
    return _around_signal(rng, errors, rng.normal(size=rounds))


def heavy_tails(rng, rounds, experts):
    errors = rng.standard_t(2.5, size=(rounds, experts)) * rng.uniform(0.5, 2, experts)
    return _around_signal(rng, errors, rng.standard_t(3, size=rounds))


def volatile(rng, rounds, experts):
    size = np.exp(_wander(rng, rounds, 0.98))
    errors = size[:, None] * rng.normal(size=(rounds, experts)) * rng.uniform(0.5, 2, experts)
    return _around_signal(rng, errors, size * rng.normal(size=rounds))


def prices(rng, rounds, experts):
    """Unrelated items whose values span orders of magnitude."""
    errors = rng.normal(size=(rounds, experts + 1)) * np.append(rng.uniform(0.05, 0.4, experts), 0.1)
    return np.exp(rng.normal(5, 1, size=(rounds, 1)) + errors)


def probabilities(rng, rounds, experts, base=0.0, memory=0.0):
    odds = base + 1.5 * rng.normal(size=rounds)
    errors = _wander(rng, (rounds, experts), memory) * rng.uniform(0.3, 1.5, experts)
    advice = expit(odds[:, None] * rng.uniform(0.7, 1.3, experts) + errors)
    return np.column_stack([advice, rng.random(rounds) < expit(odds)])


def votes(rng, rounds, experts):
    labels = rng.random(rounds) < 0.5
    wrong = rng.random((rounds, experts)) < rng.uniform(0.1, 0.45, experts)
    return np.column_stack([labels[:, None] ^ wrong, labels]).astype(float)


def generated(generator, seed, *arguments):
    return generator(np.random.default_rng(seed), *arguments)


# Models over real data.


def _statsmodels(name):
    return importlib.import_module(f"statsmodels.datasets.{name}.data").load_pandas().data


def _river(name, rows=6000):
    from river import datasets

    return list(itertools.islice(getattr(datasets, name)(), rows))


SERIES = {
    "co2": lambda: _statsmodels("co2")["co2"].interpolate(),
    "sunspots": lambda: _statsmodels("sunspots")["SUNACTIVITY"],
    "elnino": lambda: _statsmodels("elnino").iloc[:, 1:].to_numpy().ravel(),
    "equipment": lambda: _statsmodels("elec_equip").iloc[:, 0],
    "inflation": lambda: _statsmodels("macrodata")["infl"],
    "investment": lambda: _statsmodels("macrodata")["realinv"],
    "airline": lambda: [y for _, y in _river("AirlinePassengers")],
    "water": lambda: [y for _, y in _river("WaterFlow")],
    "returns": lambda: [y for _, y in _river("SP500Stocks")],
}


def forecasters(name, season, ahead=1):
    return textbook_forecasts(np.asarray(SERIES[name](), dtype=float), season, ahead)


def textbook_forecasts(series, season, ahead):
    """Seven textbook forecasts of a series, each made ``ahead`` steps early."""
    lags = min(season + 1, 13)
    windows = np.lib.stride_tricks.sliding_window_view(series, lags)
    smooth = [series[0] + lfilter([rate], [1, rate - 1], series - series[0]) for rate in (0.5, 0.1)]
    table = []
    for t in range(2 * season + 2 * lags + ahead, len(series)):
        now = t - ahead
        inputs = np.column_stack([windows[: now - lags + 2], np.ones(now - lags + 2)])
        fitted = np.linalg.lstsq(inputs[:-ahead], series[lags - 1 + ahead : now + 1], rcond=1e-4)[0]
        seasonal = series[t - season]
        growth = series[now] - series[now - season]
        naive = [series[now], seasonal, seasonal + growth, series[now] + ahead * growth / season]
        table.append([*naive, smooth[0][now], smooth[1][now], inputs[-1] @ fitted, series[t]])
    return np.array(table)


def _examples(name):
    from sklearn import datasets

    if name in ("diabetes", "breast_cancer", "digits"):
        inputs, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
        return inputs, labels % 2 if name == "digits" else labels
    if name == "friedman":
        return datasets.make_friedman1(3000, noise=1, random_state=0)
    target = {"randhie": "mdvis", "fair": "affairs", "anes96": "vote"}[name]
    frame = _statsmodels(name).sample(frac=1, random_state=0)[:5000]
    return frame.drop(columns=target).to_numpy(), frame[target].to_numpy()


def trained(name):
    return fitted_models(*_examples(name))


def fitted_models(inputs, labels):
    """Six scikit-learn models, fitted to a third of a data set and asked about the rest."""
    from sklearn import ensemble, linear_model, naive_bayes, neighbors, preprocessing, svm, tree

    inputs, cut = preprocessing.scale(inputs), len(labels) // 3
    binary = set(labels) == {0, 1}
    kind = "Classifier" if binary else "Regressor"
    models = [
        linear_model.LogisticRegression() if binary else linear_model.Ridge(),
        naive_bayes.GaussianNB() if binary else svm.SVR(),
        getattr(neighbors, f"KNeighbors{kind}")(),
        getattr(tree, f"DecisionTree{kind}")(max_depth=5, random_state=0),
        getattr(ensemble, f"RandomForest{kind}")(30, random_state=0),
        getattr(ensemble, f"GradientBoosting{kind}")(n_estimators=60, random_state=0),
    ]
    for model in models:
        model.fit(inputs[:cut], labels[:cut])
    advice = [model.predict_proba(inputs[cut:])[:, 1] if binary else model.predict(inputs[cut:]) for model in models]
    return np.column_stack([*advice, labels[cut:]])


def streamed(name, target=None):
    """``target`` makes a label a number or a yes or no."""
    return online_models([(x, target(y) if target else y) for x, y in _river(name, 4000)])


def online_models(examples, rates=(0.001, 0.01, 0.05)):
    """River models that predict each example and then learn it."""
    from river import linear_model, naive_bayes, optim, preprocessing, tree

    binary = {y for _, y in examples} == {0, 1}
    linear = linear_model.LogisticRegression if binary else linear_model.LinearRegression
    models = [preprocessing.StandardScaler() | linear(optim.SGD(rate)) for rate in rates]
    if binary:
        models += [naive_bayes.GaussianNB(), tree.HoeffdingTreeClassifier(grace_period=50)]
    else:
        models += [tree.HoeffdingTreeRegressor(grace_period=50), tree.HoeffdingTreeRegressor(leaf_prediction="mean")]
    table = []
    for x, y in examples:
        table.append([m.predict_proba_one(x).get(True, 0.5) if binary else m.predict_one(x) for m in models] + [y])
        for model in models:
            model.learn_one(x, bool(y) if binary else y)
    return np.array(table, dtype=float)


DEVELOPMENT = {
    "independent": partial(generated, independent, 1, 3000, 8),
    "equals": partial(generated, equals, 2, 500, 12),
    "correlated": partial(generated, correlated, 3, 2000, 10),
    "one_good": partial(generated, one_good, 4, 1500, 20),
    "switching": partial(generated, switching, 5, 4000, 6, 400),
    "switching_fast": partial(generated, switching, 6, 3000, 4, 50),
    "drifting": partial(generated, drifting, 7, 3000, 5, 0.995),
    "heavy_tails": partial(generated, heavy_tails, 8, 3000, 6),
    "prices": partial(generated, prices, 9, 2000, 5),
    "probabilities": partial(generated, probabilities, 10, 4000, 8),
    "many": partial(generated, independent, 11, 1000, 150),
    "few_short": partial(generated, independent, 12, 200, 3),
    "long": partial(generated, correlated, 13, 20000, 5),
    "reshuffled": partial(generated, reshuffled, 15, 30000, 6),
    "drifting_wide": partial(generated, drifting, 14, 1000, 30, 0.98),
    "co2": partial(forecasters, "co2", 52),
    "co2_quarter": partial(forecasters, "co2", 52, 13),
    "sunspots_ahead": partial(forecasters, "sunspots", 11, 4),
    "water_next": partial(forecasters, "water", 24),
    "sunspots": partial(forecasters, "sunspots", 11),
    "airline": partial(forecasters, "airline", 12),
    "water": partial(forecasters, "water", 24, 3),
    "diabetes": partial(trained, "diabetes"),
    "randhie": partial(trained, "randhie"),
    "digits": partial(trained, "digits"),
    "phishing": partial(streamed, "Phishing"),
    "chicks": partial(streamed, "ChickWeights"),
    "shuttle": partial(streamed, "Shuttle"),
}

HELD_OUT = {
    "pair": partial(generated, independent, 21, 1000, 2),
    "short": partial(generated, correlated, 22, 150, 6),
    "wide": partial(generated, correlated, 23, 2000, 60),
    "decaying": partial(generated, decaying, 24, 3000, 7),
    "volatile": partial(generated, volatile, 25, 3000, 6),
    "switching_wide": partial(generated, switching, 26, 5000, 25, 1000),
    "rare_events": partial(generated, probabilities, 27, 6000, 6, -4.0),
    "drifting_odds": partial(generated, probabilities, 28, 5000, 5, 0.0, 0.995),
    "votes": partial(generated, votes, 29, 2000, 15),
    "elnino": partial(forecasters, "elnino", 12, 3),
    "equipment": partial(forecasters, "equipment", 12),
    "inflation": partial(forecasters, "inflation", 4),
    "investment": partial(forecasters, "investment", 4, 2),
    "returns": partial(forecasters, "returns", 5),
    "friedman": partial(trained, "friedman"),
    "fair": partial(trained, "fair"),
    "breast_cancer": partial(trained, "breast_cancer"),
    "election": partial(trained, "anes96"),
    "bananas": partial(streamed, "Bananas"),
    "segments": partial(streamed, "ImageSegments", lambda label: label in ("window", "cement")),
    "yeast": partial(streamed, "Yeast", lambda labels: labels["Class1"]),
}
