import csv
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

from hedgerow import Predictor
from tests.support.advice import loads, square_loss

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="the shared data folder is absent")


def decay(x):
    return np.maximum(1 - x / 16, 0) ** 16


class Bernstein:
    def __init__(self, prior, fade):
        self.prior, self.fade = np.array(prior), fade
        self.regret, self.squares, self.weights = np.zeros(len(prior)), np.zeros(len(prior)), np.ones(len(prior))

    def mean(self, values):
        return np.average(values, weights=self.prior * self.weights)

    def learn(self, values, label):
        if np.ptp(values) < 1e-9:
            return
        regrets = 2 * (self.mean(values) - label) * (self.mean(values) - values)
        self.squares = self.fade**2 * self.squares + regrets**2
        rates = 1 / np.sqrt(1.5 * (self.squares + np.average(self.squares, weights=self.weights)))
        self.regret = self.fade * self.regret + regrets - rates * regrets**2
        best = (rates * self.regret).max()
        self.regret = np.maximum(self.regret, (best - 8) / rates)
        self.weights = rates * decay(best - rates * self.regret)


class Residual:
    """Its inputs are the distances from the blend of the experts and of the mean label."""

    def __init__(self, d):
        self.above, self.below, self.squares = np.zeros((3, d + 1))
        self.rounds = self.bias = self.mean_label = self.norm = self.fit = self.square = self.gain = 0

    def output(self, advice, blend, unit):
        inputs = np.append(advice, self.mean_label) - blend
        return self.bias * unit + np.where(inputs > 0, self.above, self.below) @ inputs

    def learn_slopes(self, advice, blend, label, miss, unit):
        self.rounds += 1
        self.mean_label = self.mean_label if self.rounds > 1 else label
        inputs = np.append(advice, self.mean_label) - blend
        self.squares += (inputs**2 - self.squares) / min(self.rounds, 100)
        scaled = inputs / (self.squares + (unit / 4) ** 2)
        self.norm += (1 + scaled @ inputs - self.norm) / min(self.rounds, 100)
        rate = 0.6 * math.sqrt(10 / (10 + self.rounds))
        step = rate * np.clip(miss, -10 * unit, 10 * unit) / (1 + scaled @ inputs + self.norm)
        self.bias += step / unit
        self.above += step * np.maximum(scaled, 0)
        self.below += step * np.minimum(scaled, 0)
        self.mean_label += (label - self.mean_label) / min(self.rounds, 50)

    def learn_gain(self, shift, left):
        self.fit, self.square = 0.999 * self.fit + shift * left, 0.999 * self.square + shift**2
        self.gain = min(self.fit / self.square * (self.rounds - 30) / (self.rounds + 40), 1) if self.fit > 0 else 0
        self.gain = max(self.gain, 0)


class Literal:
    """All but the guard and the net, under the square loss, on a stream with no surprises."""

    def __init__(self, d):
        self.best_mix, self.blend = Bernstein([1] * d, 1), Bernstein([1, 3, 1, 1], 0.9998)
        self.totals, self.shares, self.errors, self.labels = np.zeros(d), np.full(d, 1 / d), [], []
        self.recent_loss = self.recent_error = self.error_size = self.delay = 0
        self.residual = Residual(d)
        self.products, (self.agreements, self.noises, self.gains) = np.zeros((3, 3)), np.zeros((3, 3))

    def predict(self, advice):
        t = len(self.errors)
        behind = (self.totals - self.totals.min()) / (np.mean(np.square(self.errors)) if t else 1)
        weightings = [1 / (t + 2 + behind), self.best_mix.weights, decay(behind / 2), self.shares]
        members = np.array([np.average(advice, weights=weights) for weights in weightings])
        blend = self.blend.mean(members)
        hints = np.array([self.errors[-1], self.recent_error, self.labels[-1] - blend] if t else [0, 0, 0])
        hints = np.clip(blend + hints, advice.min(), advice.max()) - blend
        corrected = np.clip(blend + self.gains @ hints, advice.min(), advice.max())
        shift = np.clip(self.residual.output(advice, blend, self.error_size), *np.array([-1.5, 1.5]) * self.error_size)
        shift = np.clip(corrected + shift, advice.min(), advice.max()) - corrected
        return corrected + self.residual.gain * shift, (members, blend, hints, shift, t)

    def learn(self, advice, label, memo):
        members, blend, hints, shift, asked = memo
        t, losses = len(self.errors), (advice - label) ** 2
        _, blend_now, hints_now, *_ = self.predict(advice)[1]
        output = self.residual.output(advice, blend_now, self.error_size)
        self.errors.append(label - blend_now)
        self.labels.append(label)
        self.recent_loss += (self.errors[-1] ** 2 - self.recent_loss) / min(t + 1, 50)
        self.totals += losses
        self.shares *= decay((losses - losses.min()) / (3 * self.recent_loss))
        self.shares = 0.98 * self.shares / self.shares.sum() + 0.02 / len(advice)
        self.best_mix.learn(advice, label)
        self.blend.learn(members, label)

        self.recent_error += (self.errors[-1] - self.recent_error) / 16
        self.delay += (t - asked - self.delay) / min(t + 1, 16)
        self.products = 0.998 * self.products + np.outer(hints, hints)
        self.agreements = 0.998 * self.agreements + hints * (label - blend)
        self.noises = 0.998 * self.noises + (hints * (label - blend - self.gains @ hints)) ** 2
        for k in range(3):
            self.gains[k] = 0
            evidence = self.agreements[k] - self.products[k] @ self.gains
            evidence -= math.sqrt((1 + self.delay / 10) * self.noises[k])
            if evidence > 0:
                self.gains[k] = min(evidence / ((1 + 5 / (t + 1)) * self.products[k, k]), 1)

        self.error_size += (abs(self.errors[-1]) - self.error_size) / min(t + 1, 16)
        miss = self.errors[-1] - self.gains @ hints_now - output
        self.residual.learn_slopes(advice, blend_now, label, miss, self.error_size)
        self.residual.learn_gain(shift, label - blend - self.gains @ hints)


def persistent(rounds=400):
    """Experts whose shared error lingers."""
    advice, labels = loads(5, rounds)
    return advice, labels + lfilter([250], [1, -0.9], np.random.default_rng(1).normal(size=rounds))


@pytest.mark.parametrize("delay", [0, 3])
def test_it_follows_its_rule(delay):
    (advice, labels), literal, answers = persistent(), Literal(5), []
    for t, row in enumerate(advice):
        answers.append(literal.predict(row))
        if t >= delay:
            literal.learn(advice[t - delay], labels[t - delay], answers[t - delay][1])
    assert literal.gains.any() and literal.residual.bias
    expected = [prediction for prediction, _ in answers]
    assert Predictor().run(advice, labels, delay=delay) == pytest.approx(expected, rel=1e-9)


def test_it_corrects_errors_that_persist_but_not_those_of_unrelated_questions():
    advice, labels = persistent(3000)
    order = np.random.default_rng(2).permutation(len(labels))
    for rows, limit in ((slice(None), 0.8), (order, 1.02)):
        auto, boa = (Predictor(name).run(advice[rows], labels[rows]) for name in ("auto", "boa"))
        assert square_loss(auto, labels[rows]) < limit * square_loss(boa, labels[rows])


@pytest.mark.parametrize("delay", [0, 20])
def test_it_beats_every_fixed_mix_where_the_truth_lies_near_the_highest_advice(delay):
    rng = np.random.default_rng(5)
    labels = 1000 + 50 * rng.normal(size=2000)
    advice = labels[:, None] + rng.normal(0, 1, (2000, 4)) - 10 * (rng.random((2000, 4)) < 0.3)
    auto, boa = (Predictor(name).run(advice, labels, delay=delay) for name in ("auto", "boa"))
    assert square_loss(auto, labels) < 0.5 * square_loss(boa, labels)
    assert ((advice.min(axis=1) <= auto) & (auto <= advice.max(axis=1))).all()


def test_it_follows_a_new_best_expert_after_a_long_calm():
    advice, labels = loads(4, 101_000)
    advice[100_000:] = advice[100_000:, ::-1]
    errors = Predictor().run(advice, labels) - labels
    assert np.mean(errors[-800:] ** 2) < 1.3 * np.mean(errors[:100_000] ** 2)


def test_it_gets_over_a_wild_start():
    advice, labels = loads(4, 20_000)
    clean = Predictor().run(advice, labels)
    advice[:30] *= np.random.default_rng(3).uniform(0, 3, (30, 4))
    late = slice(-3000, None)
    assert square_loss(Predictor().run(advice, labels)[late], labels[late]) < 1.03 * square_loss(clean, labels)


def test_a_newcomer_does_not_inherit_the_lead_of_an_expert_that_left():
    advice, labels = loads(4, 4000)
    advice[2000:, 0], advice[:2500, 3] = np.nan, np.nan
    late = slice(2550, None)
    assert square_loss(Predictor().run(advice, labels)[late], labels[late]) < square_loss(advice[late, 1], labels[late])


def test_under_the_zero_one_loss_it_takes_a_weighted_vote():
    rng = np.random.default_rng(4)
    labels = rng.integers(0, 2, 2000)
    auto = Predictor(loss="zero-one")
    auto.run(labels[:, None] ^ (rng.random((2000, 9)) < 0.3), labels)
    assert auto.record()["loss"] < 0.5 * auto.record()["best_loss"]


@pytest.mark.parametrize("experts", [2, 5, 30])
@pytest.mark.parametrize("loss", ["zero-one", "absolute", "square"])
def test_the_bound_is_the_nets_theorem_and_holds_against_an_adversary(experts, loss):
    """A rounded vote loses every round to this adversary, so under the zero-one loss only the net saves it."""
    rng, auto = np.random.default_rng(experts), Predictor(loss=loss)
    regrets, squared_leads, threshold, overshoot = np.zeros(experts), 0, 0, 0
    for t in range(1500):
        advice = rng.integers(0, 2, experts)
        answer = auto.answer(t, {str(i): vote for i, vote in enumerate(advice.tolist())})
        said = answer.get("probability", answer["prediction"])
        label = int(said < 0.5)
        auto.learn(t, label)
        step = abs(said - label) ** (2 if loss == "square" else 1) - (advice != label)
        was_over, regrets = regrets > threshold, regrets + step
        squared_leads += max(step.max(), 0) ** 2
        threshold = 2 * math.sqrt(squared_leads * math.log(experts))
        overshoot += (np.where(was_over, step, np.maximum(regrets - threshold, 0)) ** 2).sum()
    record = auto.record()
    assert overshoot > 0 or loss != "zero-one"
    assert record["bound"] == pytest.approx(threshold + math.sqrt(overshoot), rel=0.01)
    assert record["regret"] <= record["bound"] < 3 * math.sqrt(1500 * math.log(experts))


def test_its_state_is_linear_in_the_experts():
    def size(experts):
        auto = Predictor()
        auto.run(*loads(experts, 3))
        return len(auto.export().state)

    assert size(4000) < 4.1 * size(1000)


def assert_invariant(advice, labels, delay):
    usual = square_loss(Predictor().run(advice, labels, delay=delay), labels)
    shuffled = advice[:, np.random.default_rng(5).permutation(advice.shape[1])]
    for table, scale in ((advice, 1e6), (advice, 1e-6), (advice[:, ::-1], 1), (shuffled, 1)):
        predictions = Predictor().run(table * scale, labels * scale, delay=delay)
        assert square_loss(predictions / scale, labels) == pytest.approx(usual, rel=1e-3)


@pytest.mark.parametrize("delay", [0, 20])
@pytest.mark.parametrize("experts", [2, 3, 8])
def test_scale_and_column_order_do_not_matter(experts, delay):
    assert_invariant(*loads(experts, 300), delay)


@needs_data
@pytest.mark.parametrize(("delay", "target"), [(0, 0.84), (20, 0.86)])
def test_it_beats_the_peers_on_real_data(delay, target):
    known, ratios = {}, []
    for row in csv.DictReader((DATA / "experts-peers.csv").read_text().splitlines()):
        if int(row["delay"]) == delay:
            known.setdefault(row["dataset"], {})[row["method"]] = float(row["mean_loss"])
    for name, losses in known.items():
        table = np.loadtxt(DATA / "experts" / f"{name}.csv", delimiter=",", skiprows=1)
        advice, labels = table[:, :-1], table[:, -1]
        loss = square_loss(Predictor().run(advice, labels, delay=delay), labels)
        ratios.append(
            loss / min(value for peer, value in losses.items() if peer.startswith(("opera", "poold", "river")))
        )
        assert ratios[-1] <= 1.1, name
        assert loss <= 1.15 * losses["best_expert"], name
        assert_invariant(advice, labels, delay)
    assert np.exp(np.mean(np.log(ratios))) <= target
