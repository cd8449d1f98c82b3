import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize

from hedgerow.learners.losses import CODES
from hedgerow.replay.oracles import mixes
from hedgerow.replay.oracles.mixes import find_oracles


def history(seed, rounds=120, experts=5):
    draw = np.random.default_rng(seed)
    truth = draw.uniform(0.2, 0.8, rounds)
    advice = truth[:, None] + draw.normal(
        draw.normal(0, 0.05, experts), draw.uniform(0.02, 0.2, experts), (rounds, experts)
    )
    return advice.clip(0.01, 0.99), truth


def oracles(advice, labels, loss="square", quantile=0.5):
    blocks = np.array_split(np.column_stack([labels, np.ones(len(labels)), labels, advice]), 3)
    return find_oracles([f"e{i}" for i in range(advice.shape[1])], lambda: blocks, CODES[loss], quantile)


def by_scipy(total, experts):
    options = {"method": "SLSQP", "bounds": [(1e-12, 1)] * experts, "options": {"ftol": 1e-12, "maxiter": 500}}
    sum_to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    return minimize(total, np.full(experts, 1 / experts), constraints=sum_to_one, **options).fun


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 12), st.sampled_from([1e-6, 1, 1e6]))
def test_square_loss_at_any_scale(seed, experts, scale):
    advice, labels = history(seed, experts=experts)
    found = oracles(advice * scale, labels * scale)
    weights = np.array(list(found.convex_weights.values()))
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    assert found.convex_loss / scale**2 == pytest.approx(((advice @ weights - labels) ** 2).sum())
    assert found.convex_loss / scale**2 <= by_scipy(lambda w: ((advice @ w - labels) ** 2).sum(), experts) * (1 + 1e-6)
    assert found.uniform_loss / scale**2 == pytest.approx(((advice.mean(axis=1) - labels) ** 2).sum())


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([("absolute", 0.5), ("pinball", 0.1), ("pinball", 0.9)]))
def test_cornered_losses_come_close_to_the_linear_program(seed, case):
    (loss, quantile), (advice, labels) = case, history(seed)
    rounds, experts = advice.shape
    costs = np.repeat([0, quantile, 1 - quantile], [experts, rounds, rounds]) * (2 if loss == "absolute" else 1)
    equations = np.block([[advice, np.eye(rounds), -np.eye(rounds)], [np.ones(experts), np.zeros(2 * rounds)]])
    best = linprog(costs, A_eq=equations, b_eq=[*labels, 1]).fun
    assert best * (1 - 1e-9) <= oracles(advice, labels, loss, quantile).convex_loss <= best * 1.002


@pytest.mark.parametrize("seed", range(5))
def test_log_loss_and_sleepers(seed):
    advice, chances = history(seed)
    labels = (np.random.default_rng(seed + 9).random(len(chances)) < chances) * 1.0
    best = by_scipy(lambda w: -np.log(np.where(labels, advice @ w, 1 - advice @ w)).sum(), 5)
    assert oracles(advice, labels, "log").convex_loss == pytest.approx(best, rel=1e-6)
    awake = np.random.default_rng(seed).random(advice.shape) < [1, 0.8, 0.5, 0.5, 0.2]
    best = by_scipy(lambda w: (((advice * awake) @ w / (awake @ w) - chances) ** 2).sum(), 5)
    assert oracles(np.where(awake, advice, np.nan), chances).convex_loss == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("loss", ["square", "absolute"])
def test_twins_glitches_and_perfect_experts(loss):
    advice, labels = history(0)
    wild = advice[:, 0].copy()
    wild[7] = 1e9
    best = oracles(advice, labels, loss).convex_loss
    assert 0.9 * best < oracles(np.column_stack([wild, advice, advice]), labels, loss).convex_loss <= best * 1.002
    assert oracles(np.column_stack([advice, labels]), labels, loss).convex_loss < 1e-12
    assert oracles(np.column_stack([labels, labels]), labels, loss).convex_loss < 1e-12


def test_an_expert_that_says_exactly_zero_keeps_its_share():
    labels = np.array([0.0, 0.0, 1.0, 1.0])
    found = oracles(np.array([[0.0, 0.5], [0.0, 0.5], [0.75, 1.5], [0.75, 1.5]]), labels)
    assert found.convex_weights["e0"] == pytest.approx(10 / 13)


def test_a_long_history_is_fitted_on_a_sample_and_scored_in_full(monkeypatch):
    advice, labels = history(0, rounds=6000)
    whole = oracles(advice, labels, "absolute").convex_loss
    monkeypatch.setattr(mixes, "SAMPLE_CELLS", 5000)
    assert whole * 0.999 <= oracles(advice, labels, "absolute").convex_loss <= whole * 1.005
