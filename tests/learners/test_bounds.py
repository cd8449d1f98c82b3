"""Every learner's bound, under adversaries, delays, weights and changes. The referee counts the regret."""

import random
from dataclasses import replace

import pytest

from hedgerow.jit import kernel
from hedgerow.learners import registry
from hedgerow.learners.experts import hedge
from tests.support.conformance import EXPERTS, every_use, main_uses
from tests.support.referee import Referee

each_learner = pytest.mark.parametrize("name", registry.names())
OTHER_PARAMETERS = {"eta": [0.1, 5], "alpha": [0.01, 0.3], "beta": [0.1, 0.9], "horizon": [100, 1000], "margin": [0.01]}


def contradict(use, answer, favourite, rng):
    """The outcome that is worst for what was published."""
    outcomes, said = use.outcomes(), answer.get("probability", answer["prediction"])
    if use.task == "number":
        return outcomes[said < 0.5]
    if use.task == "choice" and use.entry.bandit:
        return outcomes[said != "z"]
    unlikely = said[-1] if use.task == "ranking" else min("xyz", key=lambda name: answer["probabilities"].get(name, 0))
    return outcomes["xyz".index(unlikely)]


def flatter(use, answer, favourite, rng):
    """The outcome that makes one expert perfect, so that a realizable learner keeps its bound."""
    if use.task == "number":
        return use.outcomes()[favourite >= 0.5]
    return contradict(use, answer, favourite, rng) if rng.random() < 0.5 else use.outcomes()[0]


def unchanged(referee, rng):
    pass


def retire_one(referee, rng):
    """Often the most trusted. It is back at once as a newcomer, with a clean record."""
    trust = referee.predictor.record()["weights"]
    if len(trust) > 1 and referee.use.takes == "advice":
        referee.retire(rng.choice([max(trust, key=trust.get), rng.choice(sorted(trust))]))


def name_an_heir(referee, rng):
    if referee.use.takes == "advice":
        heir, source = rng.sample(EXPERTS, 2)
        if heir in referee.predictor.record()["weights"]:
            referee.retire(heir)
        referee.predictor.configure(inherit={heir: source})


def change_settings(referee, rng):
    known = referee.use.entry.parameters.model_fields
    changes = [{name: rng.choice(values)} for name, values in OTHER_PARAMETERS.items() if name in known]
    if referee.use.takes == "advice":
        changes.append({"prior": {name: rng.choice([1e-6, 0.1, 1]) for name in EXPERTS}})
    referee.predictor.configure(**rng.choice(changes or [{"seed": 1}]))


def attack(use, adversary, seed, delay, churn, weights=(1.0,), change=unchanged):
    """Gives how many records had a bound. The advice sets the trusted experts against the rest."""
    rng, referee = random.Random(seed), Referee(use)
    due, question, record = {}, None, referee.check()
    for now in range(60 + delay):
        if now < 60:
            names = EXPERTS[: 2 + now // 8] if churn else EXPERTS
            if question is None or rng.random() < 3 / (3 + delay):  # Repeats are what makes delay hurt.
                question = use.question(rng, [name for name in names if name == "b" or rng.random() > churn])
                if use.takes == "advice" and use.task == "number" and rng.random() < 0.7:
                    side, trust = rng.randrange(2), record["weights"]
                    usual = rng.choice([*trust.values(), 0])
                    question = {"advice": {name: side ^ (trust.get(name, 0) >= usual) for name in question["advice"]}}
            favourite = 0.4 <= question["instance"] < 0.8 if use.takes == "instance" else question[use.takes]["b"]
            outcome = adversary(use, referee.ask(now, question, rng.choice(weights)), favourite, rng)
            due.setdefault(now + rng.choice([delay, rng.randint(0, delay)]), []).append((now, outcome))
        for id, outcome in due.pop(now, []) if use.entry.labelled else []:
            record = referee.tell(id, outcome)
            assert delay or record["delay_cost"] == pytest.approx(0, abs=1e-9 * max(weights)), use
        if now % 9 == 8:
            change(referee, rng)
            record = referee.check()
    return referee.bounded


ATTACKS = [(contradict, 0, 0), (contradict, 24, 0), (contradict, 5, 0.3), (flatter, 0, 0.3), (flatter, 12, 0)]
WEIGHTS = [(0.0, 0.01, 0.5, 1.0), (1.0, 1.0, 1.0, 30.0), (1000.0,), (1e-3,)]


def assert_bounded(uses, attacks, seed=0, **options):
    bounded = {}
    for place, use in enumerate(uses):
        kind = use.switches, use.entry.bound is not None
        for adversary, delay, churn in attacks:
            bounded[kind] = bounded.get(kind, 0) + attack(use, adversary, seed + place, delay, churn, **options)
    assert all(bool(count) == has_bound for (_, has_bound), count in bounded.items())


@each_learner
def test_the_bound_holds_under_adversaries_and_delays(name):
    assert_bounded(main_uses(name), ATTACKS)


@each_learner
def test_the_bound_holds_for_weighted_rounds(name):
    for weights in WEIGHTS[:2]:
        assert_bounded(main_uses(name), ATTACKS[::3], weights=weights)


@each_learner
@pytest.mark.parametrize("change", [retire_one, name_an_heir, change_settings])
def test_the_bound_holds_through_changes(name, change):
    assert_bounded(main_uses(name), ATTACKS[2:4], change=change)


@pytest.mark.slow
@each_learner
@pytest.mark.parametrize("change", [unchanged, retire_one, name_an_heir, change_settings])
def test_the_bound_holds_for_every_task_and_loss(name, change):
    assert_bounded(every_use(name), ATTACKS, 100, change=change)
    for seed, weights in enumerate(WEIGHTS):
        assert_bounded(every_use(name), ATTACKS[seed : seed + 1], 200 + seed, weights=weights, change=change)


@kernel
def half_the_bound(r):
    return hedge.bound(r) / 2


def test_the_adversaries_catch_a_bound_that_is_too_low(monkeypatch):
    monkeypatch.setitem(registry._registered, "boastful", replace(hedge.HEDGE, bound=half_the_bound))
    with pytest.raises(AssertionError, match="boastful"):
        assert_bounded(every_use("boastful"), ATTACKS)
