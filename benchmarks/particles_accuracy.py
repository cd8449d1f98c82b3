"""The particle learners at their defaults, against the Kalman filter that knows the model, and on known clusters.

python -m benchmarks.particles_accuracy
"""

import numpy as np
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from hedgerow import Predictor
from tests.support.drifting import drifting_stream, kalman, track

SEEDS = range(100, 105)


def tracking(width, drift, outliers, seed):
    features, labels, truth = drifting_stream(4000, width, drift, seed, outliers)
    ours, lower, upper = track(Predictor("particle", seed=seed), features, labels)
    exact = kalman(features, labels, drift, noise=np.std(labels - truth) if outliers else 1)[0]
    errors = [np.mean((forecast - truth)[1000:] ** 2) for forecast in (ours, exact)]
    return *errors, np.mean((lower <= labels) & (labels <= upper))


def clustering(points, truth, seed):
    order, sorter = np.random.default_rng(seed).permutation(len(points)), Predictor("particle-cluster", seed=seed)
    found = [sorter.predict(id, features=dict(enumerate(point))) for id, point in enumerate(points[order].tolist())]
    skipped = len(points) // 10
    large = sum(cluster["share"] > 0.02 for cluster in sorter.record()["clusters"])
    return adjusted_rand_score(truth[order][skipped:], found[skipped:]), large


def main():
    print("features  drift  outliers  particle  Kalman  coverage")
    for case in [(1, 0.1, 0), (4, 0, 0), (4, 0.05, 0), (16, 0.02, 0), (4, 0.05, 0.05), (4, 0.05, 0.2)]:
        ours, exact, coverage = np.mean([tracking(*case, seed) for seed in SEEDS], axis=0)
        print(f"{case[0]:8}{case[1]:7}{case[2]:10.0%}{ours:10.3f}{exact:8.3f}{coverage:10.1%}", flush=True)
    print("\nset                      Rand index  clusters found")
    sets = {
        f"{count} blobs, {width} features": datasets.make_blobs(
            2000, width, centers=count, center_box=(-reach, reach), random_state=100
        )
        for count, width, reach in [(4, 2, 30), (12, 5, 20), (6, 40, 5)]
    }
    sets |= {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in ("iris", "wine", "digits")}
    for name, (points, truth) in sets.items():
        scores, counts = zip(*(clustering(points, truth, seed) for seed in SEEDS), strict=True)
        print(f"{name:25}{np.mean(scores):10.3f}  {min(counts)} to {max(counts)} of {len(set(truth))}", flush=True)


if __name__ == "__main__":
    main()
