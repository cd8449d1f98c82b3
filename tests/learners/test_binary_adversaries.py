"""The worst that an adversary can do: with no delay, and with it."""

import math
import random
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow import Predictor
from hedgerow.events.hypotheses import HypothesisTable
from hedgerow.learners import registry
from hedgerow.learners.binary import soa
from hedgerow.learners.hypotheses.dimension import Dimensions
from tests.support import literal
from tests.support.tables_of_hypotheses import columns, declare, random_table, tables, thresholds

DETERMINISTIC = ["consistent", "halving", "soa", "weighted-majority", "consistent-wm", "halving-wm", "soa-wm"]


def walk_the_tree(learner, table, copies=1):
    """Ask each instance on the way ``copies`` times, and then contradict the answer."""
    found = Dimensions(HypothesisTable(**declare(table)), limit=10**9)
    depth = found.ldim()
    node, predictor = found.shattered_tree(depth), Predictor(learner, hypotheses=declare(table))
    for level in range(depth):
        ids = [f"{level}.{copy}" for copy in range(copies)]
        (answer,) = {int(predictor.predict(id, instance=node["instance"])) for id in ids}
        for id in ids:
            predictor.learn(id, 1 - answer)
        node = node[str(1 - answer)]
    record = predictor.record()
    assert record["expert_losses"][node["hypothesis"]] == 0
    return depth, record


@pytest.mark.parametrize("learner", DETERMINISTIC)
@pytest.mark.parametrize("table", [thresholds(1024), random_table(1, 64, 64), random_table(2, 30, 50, 0.15), np.eye(9)])
def test_the_shattered_tree_forces_ldim_mistakes(learner, table):
    depth, record = walk_the_tree(learner, table)
    assert record["mistakes"] == record["regret"] == depth <= record["bound"]


def most_mistakes(predictor, table, space):
    """The exact worst case over all realizable sequences. Only a label that shrinks the space changes anything."""
    saved, worst = predictor.save(), 0
    for x, label in product(range(len(table)), (0, 1)):
        left = [i for i in space if table[x][i] == label]
        if 0 < len(left) < len(space):
            branch = Predictor.load(saved)
            wrong = branch.predict(0, instance=x) != label
            branch.learn(0, label)
            worst = max(worst, wrong + most_mistakes(branch, table, left))
    return worst


@pytest.fixture
def hurried_soa(monkeypatch):
    """An SOA that has next to no time for a question, and so relies on its anchor."""
    for steps in (0, 150):
        hurried = replace(soa.SOA, constants=partial(soa.constants, False, steps=steps))
        monkeypatch.setitem(registry._registered, f"soa-{steps}", hurried)


@settings(max_examples=15)
@given(tables(instances=4, hypotheses=9))
def test_soa_never_makes_more_than_ldim_mistakes(table):
    predictor = Predictor("soa", hypotheses=declare(table))
    assert most_mistakes(predictor, table, range(table.shape[1])) == literal.ldim(frozenset(columns(table)))


def test_halving_can_make_more_than_ldim_mistakes():
    table = [[int(bit) for bit in row] for row in ("011110000", "011000000", "010100000")]
    table += np.eye(9, dtype=int)[5:].tolist()
    for learner, worst in (("soa", 2), ("halving", 3)):
        predictor = Predictor(learner, hypotheses=declare(table))
        assert most_mistakes(predictor, table[:3], range(9)) == worst


@pytest.mark.parametrize("learner", ["soa", "soa-0", "soa-150"])
def test_soa_keeps_its_bound_however_little_time_it_has(learner, hurried_soa):
    for seed in range(150):
        rng, table = random.Random(seed), random_table(seed, 12, 40, 0.1 + seed % 4 / 20)
        predictor, space = Predictor(learner, hypotheses=declare(table)), np.ones(40, bool)
        for id, x in enumerate(rng.sample(range(12), 12)):
            answer = predictor.predict(id, instance=x)
            label = answer if rng.random() < 0.1 else 1 - answer
            label = label if (space & (table[x] == label)).any() else 1 - label
            predictor.learn(id, label)
            space &= table[x] == label
        record = predictor.record()
        assert record["mistakes"] <= record["bound"]


def worst_regret(learner, d, horizon):
    """The exact worst case of a learner that treats its experts alike."""
    memo = {}

    def to_come(saved, rounds, counts, emptied_at):
        asked, outcomes = Predictor.load(saved), []
        votes = {tuple(sorted(zip(counts, advice, strict=True))): advice for advice in product((0, 1), repeat=d)}
        for advice, label in product(votes.values(), (0, 1)):
            chance = asked.answer(advice, dict(zip("abcdefgh", advice, strict=False)))["probability"]
            after = [count + (vote != label) for count, vote in zip(counts, advice, strict=True)]
            key = rounds + 1, emptied_at or (rounds + 1 if min(after) and learner.endswith("-wm") else 0)
            key += tuple(count - min(after) for count in sorted(after))
            if key not in memo and rounds + 1 < horizon:
                branch = Predictor.load(saved)
                branch.run([advice], [label], experts="abcdefgh"[:d])
                memo[key] = to_come(branch.save(), rounds + 1, after, key[1])
            outcomes.append(abs(chance - label) - (min(after) - min(counts)) + memo.get(key, 0))
        return max(outcomes)

    return to_come(Predictor(learner, horizon=horizon).save(), 0, [0] * d, 0)


@pytest.mark.slow
def test_the_exact_worst_regret_of_halving_wm():
    assert worst_regret("halving-wm", 4, 8) == pytest.approx(3.690, abs=5e-4)  # The bound is 4.039.


@pytest.mark.slow
def test_the_exact_worst_regret_of_randomized_weighted_majority():
    assert worst_regret("randomized-weighted-majority", 2, 100) == pytest.approx(5.55, abs=5e-3)  # The bound is 5.89.


@pytest.mark.parametrize("learner", ["consistent", "halving", "soa", "halving-wm", "soa-wm"])
def test_delay_can_multiply_the_mistakes_by_the_peak_of_pending_questions(learner):
    depth, record = walk_the_tree(learner, thresholds(16), copies=12)
    assert record["mistakes"] == 12 * depth <= record["bound"]
    assert record["delay_cost"] == 11 * depth


def play_with_delays(predictor, table, truth, rng, patience):
    """Gives the peak of pending questions, and the labels applied while questions waited, summed over questions."""
    pending, peak, waited = {}, 0, 0
    for id in range(60):
        x = rng.choice([*pending.values(), rng.randrange(len(table))])
        predictor.predict(id, instance=x)
        pending[id] = x
        peak = max(peak, len(pending))
        while pending and (id == 59 or rng.random() > patience):
            due = rng.choice(list(pending))
            predictor.learn(due, truth(pending.pop(due)))
            waited += len(pending)
    return peak, waited


@pytest.mark.parametrize("learner", ["consistent", "halving", "soa"])
@settings(max_examples=30)
@given(table=tables(instances=10, hypotheses=20), seed=st.integers(0, 999), patience=st.sampled_from([0.3, 0.5, 0.8]))
def test_and_by_no_more(learner, table, seed, patience):
    predictor = Predictor(learner, hypotheses=declare(table))
    peak, _ = play_with_delays(predictor, table, lambda x: table[x, -1].item(), random.Random(seed), patience)
    record = predictor.record()
    assert record["mistakes"] <= peak * (record["bound"] - record["delay_cost"]) + 1e-9


@pytest.mark.parametrize("learner", ["hedge", "randomized-weighted-majority"])
@settings(max_examples=30)
@given(table=tables(fewest=2), seed=st.integers(0, 999), patience=st.sampled_from([0.3, 0.5, 0.8]))
def test_delay_costs_a_fixed_rate_at_most_eta_d_over_four(learner, table, seed, patience):
    predictor, rng = Predictor(learner, loss="zero-one", horizon=60, hypotheses=declare(table)), random.Random(seed)
    _, waited = play_with_delays(predictor, table, lambda x: int(rng.random() < 0.8), rng, patience)
    assert predictor.record()["delay_cost"] <= math.sqrt(8 * math.log(table.shape[1]) / 60) * waited / 4 + 1e-9


def test_and_it_can_cost_nearly_that_much():
    predictor = Predictor("hedge", loss="zero-one", eta=0.01)
    predictor.run([[0, 1]] * 20, [1] * 20, delay=20)
    assert predictor.record()["delay_cost"] == pytest.approx(0.01 * math.comb(20, 2) / 4, rel=0.01)
