"""Each binary learner against worked values and against its literal rule."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow import InputError, Predictor
from tests.support import literal
from tests.support.tables_of_hypotheses import columns, declare, tables

ADVICE = [[int(bit) for bit in row] for row in ("1100", "0110", "1011", "0011", "1001", "0110", "1100", "0101")]
LABELS = [0, 0, 1, 0, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("learner", "prompt", "late", "delay_cost"),
    [
        ("weighted-majority", 5, 5, 0),
        ("randomized-weighted-majority", 3.773107, 4.073890, 0.300783),
        ("halving-wm", 4.793172, 5.027366, 0.234195),
        ("consistent-wm", 4.793172, 4.027366, -0.765805),
    ],
)
def test_worked_values(learner, prompt, late, delay_cost):
    for delay, loss, cost in ((0, prompt, 0), (2, late, delay_cost)):
        predictor = Predictor(learner, horizon=8)
        predictor.run(ADVICE, LABELS, delay=delay)
        record = predictor.record()
        assert (record["loss"], record["delay_cost"], record["best_loss"]) == pytest.approx((loss, cost, 2), abs=1e-6)


def agrees(learner, rule, table, rounds, **parameters):
    """Play the rounds with the class declared and, if the learner needs none, with its answers as advice too."""
    declared, history = Predictor(learner, hypotheses=declare(table), **parameters), []
    advised = None if "soa" in learner else Predictor(learner, **parameters)
    for id, (draw, label) in enumerate(rounds):
        x = draw % len(table)
        advice = table[x].tolist()
        expected = pytest.approx(rule(history, advice), abs=1e-9)
        assert declared.answer(id, instance=x)["probability"] == expected
        declared.learn(id, label)
        if advised:
            assert advised.answer(id, {f"h{i}": vote for i, vote in enumerate(advice)})["probability"] == expected
            advised.learn(id, label)
        history.append((advice, label))
    return declared.record()


@st.composite
def games(draw, longest=12, **shape):
    """A table and its rounds. A hypothesis gives the labels, but for a few."""
    table = draw(tables(fewest=2, **shape))
    truth = table[:, draw(st.integers(0, table.shape[1] - 1))]
    rounds = st.tuples(st.integers(0, len(table) - 1), st.sampled_from([0, 0, 0, 0, 1]))
    return table, [(x, int(truth[x]) ^ flip) for x, flip in draw(st.lists(rounds, min_size=4, max_size=longest))]


def realizable_rule(name, table):
    return literal.soa(columns(table)) if name == "soa" else getattr(literal, name)


@pytest.mark.parametrize("name", ["consistent", "halving", "soa"])
@settings(max_examples=60)
@given(game=games())
def test_realizable_learners_and_their_hybrids(name, game):
    table, rounds = game
    d, horizon, rule = table.shape[1], len(rounds), realizable_rule(name, table)
    plain = agrees(name, rule, table, rounds)
    hybrid = agrees(f"{name}-wm", literal.hybrid(rule, horizon), table, rounds, horizon=horizon)

    counts = literal.mistakes([(table[x], label) for x, label in rounds], d)
    for record in (plain, hybrid):
        assert record["version_space"] == counts.count(0)
        assert record["best_hypotheses"] == [f"h{i}" for i in range(d) if counts[i] == min(counts)]
    b = {"consistent": d, "halving": math.log2(d), "soa": literal.ldim(frozenset(columns(table)))}[name]
    if min(counts):
        assert (plain["phase"], plain["bound"], hybrid["phase"]) == ("failed", None, "agnostic")
        assert hybrid["bound"] == pytest.approx(b + math.sqrt(max(horizon - b, 0) * math.log(d) / 2))
    else:
        assert (plain["phase"], hybrid["phase"]) == ("realizable", "realizable")
        assert (plain["bound"], hybrid["bound"]) == pytest.approx((b - (name == "consistent"), b))


@settings(max_examples=60)
@given(games(), st.sampled_from([0.5, 0.25, 0.75]), st.booleans(), st.randoms())
def test_weighted_majority(game, beta, conservative, random):
    table, rounds = game
    prior = [random.choice([1, 1, 2, 4]) for _ in table[0]]
    named = {f"h{i}": share for i, share in enumerate(prior)}
    rule = literal.weighted_majority(beta, prior, conservative)
    record = agrees("weighted-majority", rule, table, rounds, beta=beta, prior=named, conservative=conservative)
    counts = record["expert_losses"]
    least = min(counts[name] * math.log(1 / beta) + math.log(sum(prior) / named[name]) for name in named)
    assert record["bound"] == pytest.approx(least / math.log(2 / (1 + beta)) - record["best_loss"])


def test_the_least_weight_breaks_a_tie():
    predictor = Predictor("weighted-majority")
    predictor.run([[1, 0, 1]] * 80, [1] * 80, experts="abc")
    assert predictor.predict("tie", {"a": 1, "b": 0, "c": 0}) == 0


@settings(max_examples=40)
@given(games(), st.booleans())
def test_randomized_weighted_majority(game, tuned):
    table, rounds = game
    horizon, log_d = len(rounds) if tuned else None, math.log(table.shape[1])
    rule = literal.randomized_weighted_majority(horizon)
    record = agrees("randomized-weighted-majority", rule, table, rounds, horizon=horizon)
    if tuned:
        assert record["bound"] == pytest.approx(math.sqrt(len(rounds) * log_d / 2))
    assert record["bound"] <= math.sqrt(len(rounds) * log_d)


@settings(max_examples=40)
@given(games(longest=7, instances=5, hypotheses=9), st.integers(-2, 2))
def test_agnostic_soa(game, spare):
    table, rounds = game
    horizon, ldim = len(rounds) + spare, literal.ldim(frozenset(columns(table)))
    record = agrees("agnostic-soa", literal.agnostic_soa(columns(table), horizon), table, rounds, horizon=horizon)
    copies = sum(math.comb(horizon, k) for k in range(ldim + 1))
    assert record["bound"] == (None if spare < 0 else pytest.approx(ldim + math.sqrt(horizon * math.log(copies) / 2)))


@pytest.mark.parametrize("learner", ["randomized-weighted-majority", "halving-wm", "consistent-wm"])
def test_no_bound_is_published_past_the_horizon(learner):
    predictor = Predictor(learner, horizon=7)
    predictor.run(ADVICE[:7], LABELS[:7])
    assert predictor.record()["bound"] > 0
    predictor.run(ADVICE[7:], LABELS[7:])
    assert predictor.record()["bound"] is None


def test_a_sleeper_stays_in_the_version_space_and_a_newcomer_joins_it():
    predictor = Predictor("halving")
    predictor.run([[1, 0, 0], [np.nan, 1, 0]], [1, 1], experts="abc")
    assert predictor.record()["version_space"] == 1
    predictor.run([[0, 0, 0, 0]], [0], experts="abcd")
    assert (predictor.record()["phase"], predictor.record()["version_space"]) == ("realizable", 2)


def test_a_hybrid_keeps_a_sublinear_bound_when_its_perfect_expert_leaves():
    predictor = Predictor("halving-wm")
    predictor.run([[1, 0, 0]], [1])
    predictor.run([[np.nan, 0, 1]] * 10_000, [0, 1] * 5_000)
    record = predictor.record()
    assert record["regret"] <= record["bound"] < 110


def test_a_newcomer_does_not_take_over_after_the_assumption_has_failed():
    predictor = Predictor("halving")
    predictor.run([[0, 0], [1, 0], [0, 1], [1, 0], [1, 0]], [1, 0, 0, 1, 1], experts="ab")
    assert predictor.predict("next", {"a": 1, "b": 0, "new": 0}) == 1
    assert (predictor.record()["phase"], predictor.record()["emptied_at"]) == ("failed", 1)


@pytest.mark.parametrize("learner", ["soa", "soa-wm", "agnostic-soa"])
@pytest.mark.parametrize("hypotheses", [None, {"kind": "trees", "trees": {"always": 1}}])
def test_the_soa_family_needs_a_class_with_a_dimension(learner, hypotheses):
    with pytest.raises(InputError, match="needs a table, thresholds"):
        Predictor(learner, hypotheses=hypotheses, horizon=5)
