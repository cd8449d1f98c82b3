"""Hedge and AdaHedge against their rules, written out, and the accounts against their definitions."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow import Predictor

LOSSES = {
    "square": lambda p, y: (p - y) ** 2,
    "absolute": lambda p, y: abs(p - y),
    "log": lambda p, y: -y * np.log(p) - (1 - y) * np.log(1 - p),
    "pinball": lambda p, y: np.maximum(0.8 * (y - p), 0.2 * (p - y)),
}


class Hedge:
    def __init__(self, d, eta):
        self.totals, self.eta = np.zeros(d), eta

    def weights(self):
        behind = self.totals - self.totals.min()
        weights = (behind == 0) * 1.0 if math.isinf(self.eta) else np.exp(-self.eta * behind)
        return weights / weights.sum()

    def learn(self, losses):
        self.totals += losses


class AdaHedge(Hedge):
    gaps = 0.0

    def learn(self, losses):
        weights, eta = self.weights(), self.eta
        least = losses[weights > 0].min()
        mix = least if math.isinf(eta) else least - math.log(weights @ np.exp(-eta * (losses - least))) / eta
        self.gaps += max(0.0, weights @ losses - mix)
        self.eta = math.log(len(losses)) / self.gaps if self.gaps else math.inf
        self.totals += losses


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.integers(0, 999), st.sampled_from(list(LOSSES)), st.integers(0, 6), st.sampled_from(["eta", "horizon", "ada"])
)
def test_the_rule_and_the_accounts(seed, loss, delay, kind):
    dice, rounds, d = np.random.default_rng(seed), 40, 4
    advice, labels, score = dice.uniform(0.05, 0.95, (rounds, d)), dice.random(rounds), LOSSES[loss]
    given, literal = {
        "eta": ({"learner": "hedge", "eta": 1.5}, Hedge(d, 1.5)),
        "horizon": ({"learner": "hedge", "horizon": rounds}, Hedge(d, math.sqrt(8 * math.log(d) / rounds))),
        "ada": ({"learner": "adahedge"}, AdaHedge(d, math.inf)),
    }[kind]
    published, undelayed = [], []
    for now in range(rounds + delay):
        if now < rounds:
            published.append(literal.weights() @ advice[now])
        if now >= delay:
            undelayed.append(literal.weights() @ advice[now - delay])
            literal.learn(score(advice[now - delay], labels[now - delay]))

    predictor = Predictor(**given, loss=loss, quantile=0.8, window=15)
    assert predictor.run(advice, labels, delay=delay) == pytest.approx(published)
    record, ours, theirs = predictor.record(), score(np.array(published), labels), score(advice, labels[:, None])
    assert record["loss"] == pytest.approx(ours.sum())
    assert record["best_expert"] == str(literal.totals.argmin())
    assert record["regret"] == pytest.approx(ours.sum() - literal.totals.min())
    assert record["delay_cost"] == pytest.approx(ours.sum() - score(np.array(undelayed), labels).sum(), abs=1e-9)
    assert list(record["weights"].values()) == pytest.approx(literal.weights())
    assert record["regret"] <= record["bound"]
    assert (record["recent_rounds"], record["recent_loss"]) == (25, pytest.approx(ours[-25:].sum()))
    assert record["recent_regret"] == pytest.approx(ours[-25:].sum() - theirs[-25:].sum(axis=0).min())
    if kind != "ada" and loss != "log":
        theorem = math.log(d) / literal.eta + literal.eta * rounds / 8
        assert record["bound"] == pytest.approx(theorem + record["delay_cost"])


def test_the_bound_covers_an_expert_that_slept_while_delay_helped():
    predictor = Predictor("hedge", eta=8, loss="absolute")
    for block in range(10):  # Labels that alternate: following the last one is the worst that can be done.
        for i in range(20):
            predictor.predict((block, i), {"a": 0, "b": 1})
        for i in range(20):
            predictor.learn((block, i), i % 2)
    helped = predictor.record()["delay_cost"]
    predictor.predict("late", {"a": 0, "b": 1, "c": 1})
    predictor.learn("late", 1)
    theorem = math.log(3) / 8 + 201
    assert helped < -40 and predictor.record()["bound"] == pytest.approx(theorem)
