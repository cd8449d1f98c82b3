"""Boosting against scikit-learn's AdaBoostClassifier: cross-validated accuracy, and CPU time to train.

python benchmarks/boosting.py [accuracy] [speed]
"""

import sys
import time

import numpy as np
from sklearn import datasets
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.tree import DecisionTreeClassifier

from hedgerow import boost


def tasks():
    """Each class of each bundled set against the rest."""
    for name in ("breast_cancer", "iris", "wine", "digits"):
        features, classes = getattr(datasets, f"load_{name}")(return_X_y=True)
        for positive in np.unique(classes) if classes.max() > 1 else [1]:
            yield f"{name} {positive}", features, classes == positive
    yield "digits odd", features, classes % 2 == 1
    yield "digits 5 to 9", features, classes >= 5


def accuracy():
    print(f"{'5 folds, 3 times':18}{'Hedgerow':>10}{'sklearn':>10}{'lead':>8}")
    leads = []
    for name, features, labels in tasks():
        scores = []
        for train, test in RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=1).split(features, labels):
            fitted = boost(features[train], labels[train]), AdaBoostClassifier().fit(features[train], labels[train])
            scores.append([100 * np.mean(model.predict(features[test]) == labels[test]) for model in fitted])
        ours, theirs = np.mean(scores, axis=0)
        leads.append(ours - theirs)
        print(f"{name:18}{ours:10.2f}{theirs:10.2f}{ours - theirs:+8.2f}")
    print(f"Lead in points: least {min(leads):+.2f}, mean {np.mean(leads):+.2f}, most {max(leads):+.2f}\n")


def speed():
    boost([[0], [1], [2]], [0, 1, 0])  # Load the kernels.
    print(f"{'20 features':44}{'seconds':>9}{'accuracy':>10}{'times as fast':>15}")
    for rows, depth in ((1000, 1), (100_000, 1), (100_000, 3)):
        features, labels = datasets.make_classification(rows + 20_000, 20, n_informative=10, random_state=0)
        rounds = 50 if depth == 1 else 20
        trainers = {
            f"sklearn, {rounds} rounds": AdaBoostClassifier(
                DecisionTreeClassifier(max_depth=depth), n_estimators=rounds
            ).fit,
            f"Hedgerow, {rounds} rounds": lambda *data, d=depth, n=rounds: boost(
                *data, depth=d, rounds=n, validation=0
            ),
            "Hedgerow, defaults": lambda *data, d=depth: boost(*data, depth=d),
        }
        seconds = []
        for name, train in trainers.items():
            start = time.process_time()
            model = train(features[:rows], labels[:rows])
            seconds.append(time.process_time() - start)
            score = np.mean(model.predict(features[rows:]) == labels[rows:])
            title = f"{rows} rows, depth {depth}: {name}"
            print(f"{title:44}{seconds[-1]:9.3f}{score:10.4f}{seconds[0] / seconds[-1]:15.1f}", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["accuracy", "speed"]:
        {"accuracy": accuracy, "speed": speed}[part]()
