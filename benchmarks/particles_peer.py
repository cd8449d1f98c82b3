"""The `particles` package on a drifting linear model. It needs NumPy 1, so ``particles_speed.py`` runs it apart.

Reads a JSON job on standard input, and prints the CPU seconds and the predictions.
"""

import json
import sys
import time

import numpy as np
import particles

SCALE = 4.0  # of the Cauchy law of outliers, as in Hedgerow


class Model(particles.FeynmanKac):
    """Noise of variance 1, or with an unknown chance an outlier."""

    def __init__(self, features, labels, drift):
        super().__init__(len(labels))
        self.features, self.labels, self.drift, self.forecasts = np.array(features), labels, drift, None

    def parts(self, surprise, outliers):
        usual = (1 - outliers) * np.exp(-surprise / 2) / np.sqrt(2 * np.pi)
        return usual, outliers * (SCALE / np.pi) / (SCALE**2 + surprise)


class Bootstrap(Model):
    """The package's usual filter: a particle is a vector of coefficients. It is told the share of outliers."""

    def M0(self, N):
        return np.random.normal(size=(N, self.features.shape[1]))

    def M(self, t, xp):
        return xp + np.random.normal(0, self.drift, xp.shape)

    def logG(self, t, xp, x):
        self.forecasts = x @ self.features[t]
        return np.log(sum(self.parts((self.labels[t] - self.forecasts) ** 2, 0.05)))


class MixtureKalman(Model):
    """Hedgerow's algorithm, vectorised over the particles. A row is a share of outliers, a mean and a covariance."""

    def M0(self, N):
        width = self.features.shape[1]
        return self.M(0, np.tile(np.r_[0.02, np.zeros(width), np.eye(width).ravel()], (N, 1)))

    def M(self, t, xp):
        x, (count, width) = self.features[t], (len(xp), self.features.shape[1])
        outliers, mean, covariance = xp[:, 0], xp[:, 1 : 1 + width], xp[:, 1 + width :].reshape(count, width, width)
        gain, self.forecasts = np.einsum("nij,j->ni", covariance, x), mean @ x
        variance, error = 1 + gain @ x, self.labels[t] - self.forecasts
        surprise = error**2 / variance
        usual, wild = self.parts(surprise, outliers)
        self.log_likelihood, chance = np.log((usual + wild) / np.sqrt(variance)), wild / (usual + wild)
        step = gain / (variance * np.where(np.random.random(count) < chance, SCALE**2 + surprise, 1))[:, None]
        outliers += (chance - outliers) / min(t + 20, 500)
        np.clip(outliers, 1e-4, 0.25, out=outliers)
        mean += step * error[:, None]
        xp[:, 1 + width :] -= np.einsum("ni,nj->nij", step, gain).reshape(count, -1)
        xp[:, 1 + width :: width + 1] += self.drift**2
        return xp

    def logG(self, t, xp, x):
        return self.log_likelihood


def run(kind, count, **data):
    model, predictions = {"bootstrap": Bootstrap, "mixture Kalman": MixtureKalman}[kind](**data), []
    smc, before = particles.SMC(model, N=count, resampling="systematic", ESSrmin=0.5, collect="off"), None
    for _ in smc:
        fresh = before is None or smc.rs_flag
        predictions.append(model.forecasts.mean() if fresh else before @ model.forecasts)
        before = smc.W
    return predictions


if __name__ == "__main__":
    job = json.load(sys.stdin)
    np.random.seed(0)
    particles.resampling.systematic(np.full(4, 0.25))  # Compile it before the clock starts.
    start = time.process_time()
    predictions = run(**job)
    json.dump([time.process_time() - start, predictions], sys.stdout)
