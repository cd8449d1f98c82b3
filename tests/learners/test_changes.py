"""What every learner does with weights, retirements, heirs and new settings. Bounds are in test_bounds.py."""

import random

import numpy as np
import pytest

from hedgerow import Predictor
from hedgerow.learners import registry
from tests.support.advice import GUARDED
from tests.support.conformance import EXPERTS, every_use, main_uses, perform, script

each_learner = pytest.mark.parametrize("name", registry.names())
OF_ADVICE = [name for name in registry.names() if every_use(name)[0].takes == "advice"]
WEIGHERS = [*GUARDED, "hedge", "adahedge", "weighted-majority", "randomized-weighted-majority"]


def play(predictor, plot):
    return [perform(predictor, step) for step in plot]


def without_count(answers):
    return [answer and {**answer, "rounds": None} for answer in answers]


@each_learner
def test_a_round_of_weight_0_teaches_nothing(name):
    for use in (use for use in main_uses(name) if use.entry.labelled):
        rng, plain, padded = random.Random(1), use.predictor(), use.predictor()
        for id in range(20):
            question, outcome = use.question(rng), rng.choice(use.outcomes())
            steps = [(str(id), question, None), (str(id), None, outcome)]
            assert without_count(play(padded, steps)) == without_count(play(plain, steps)), use
            padded.predict("idle", weight=0, **question)
            padded.learn("idle", **rng.choice(use.outcomes()))
        assert padded.record()["loss"] == plain.record()["loss"], use


@pytest.mark.parametrize("name", WEIGHERS)
@pytest.mark.parametrize(("weight", "winner"), [(1, "a"), (1000, "b")])
def test_heavy_rounds_outweigh_many_light_ones(name, weight, winner):
    learner, for_b = Predictor(name), np.arange(400) % 20 == 9
    learner.run([[0, 1]] * 400, for_b * 1.0, ["a", "b"], weights=np.where(for_b, weight, 1))
    weights = learner.record()["weights"]
    assert max(weights, key=weights.get) == winner


@pytest.mark.parametrize("name", [*GUARDED, "hedge", "adahedge", "particle"])
@pytest.mark.parametrize("loss", ["square", "absolute"])
def test_only_the_ratios_of_weights_matter(name, loss):
    rng = np.random.default_rng(2)
    advice, labels, weights = rng.normal(size=(200, 3)) * [1, 2, 3], rng.normal(size=200), rng.lognormal(size=200)
    advice[:80, 0] = np.nan
    usual, scaled = (Predictor(name, loss=loss).run(advice, labels, weights=weights * unit) for unit in (1, 2**30))
    assert scaled == pytest.approx(usual)


def test_the_particle_filter_follows_the_heavy_rounds():
    labels, tracker = np.arange(600) % 2 * 10.0, Predictor("particle", tails="gaussian")
    assert tracker.run(np.zeros((600, 1)), labels, weights=1 + 2 * labels)[-100:].mean() > 8


@pytest.mark.parametrize("name", ["perceptron", "winnow"])
def test_a_separator_adds_an_example_times_its_weight(name):
    learner = Predictor(name)
    learner.predict(1, features={"x": 1}, weight=5)
    learner.learn(1, 0)
    assert learner.record()["feature_weights"] == {"x": -5}


def test_a_cluster_has_the_share_of_its_points_weights():
    sorter = Predictor("particle-cluster", scale=1, spread=100)
    for n in range(200):
        sorter.predict(n, features={"x": 50 * (n % 2) + n % 7 / 7}, weight=9 if n % 2 else 1)
    assert sorter.record()["clusters"][0]["share"] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("name", OF_ADVICE)
def test_a_retired_expert_is_gone_and_the_others_keep_their_standing(name):
    for use in (use for use in main_uses(name) if use.takes == "advice"):
        predictor, rng = use.predictor(), random.Random(3)
        play(predictor, script(use, rng, 30))
        predictor.predict("waiting", **use.question(rng))
        before = predictor.record()
        predictor.retire("b")
        after = predictor.record()
        assert after["expert_losses"] == {name: loss for name, loss in before["expert_losses"].items() if name != "b"}
        assert sum(after["weights"].values()) == pytest.approx(1), use
        if name in WEIGHERS and name != "auto" and use.task == "number":
            rest = 1 - before["weights"].pop("b")
            assert after["weights"] == pytest.approx({name: share / rest for name, share in before["weights"].items()})
        predictor.learn("waiting", **use.outcomes()[0])
        assert list(Predictor.load(predictor.save()).record()["weights"]) == [name for name in EXPERTS if name != "b"]


def taught(name):
    """A learner that trusts b, which is right nine times in ten where the others guess."""
    rng, learner = np.random.default_rng(5), Predictor(name)
    labels = rng.integers(0, 2, 300)
    learner.run(labels[:, None] ^ (rng.random((300, 3)) < [0.5, 0.1, 0.5]), labels, ["a", "b", "c"])
    return learner


@pytest.mark.parametrize("name", WEIGHERS)
def test_an_heir_is_trusted_as_its_source_was(name):
    advice, source, heir = {"a": 0, "c": 0}, taught(name), taught(name)
    heir.configure(inherit={"b2": "b"})
    assert heir.answer("q", advice | {"b2": 1}) == pytest.approx(source.answer("q", advice | {"b": 1}))
    assert heir.record()["bound"] is not None


@pytest.mark.parametrize("name", [*WEIGHERS, "exp3"])
def test_a_new_learner_starts_from_the_weights_of_the_old(name):
    learner = Predictor("boa" if name == "hedge" else "hedge", task="choice" if name == "exp3" else "number")
    for id in range(40):
        advice = {"a": "x", "b": "y"} if name == "exp3" else {"a": 0, "b": 1}
        learner.predict(id, advice)
        learner.learn(id, **{"losses": {"x": 1, "y": 0.9 * (id % 3)}} if name == "exp3" else {"label": id % 3 > 0})
    before = learner.record()["weights"]
    learner.configure(name)
    assert abs(before["a"] - 0.5) > 0.1
    assert learner.record()["weights"] == pytest.approx(before, abs=0.01)


@pytest.mark.parametrize("name", [*GUARDED, "hedge", "adahedge"])
def test_what_a_learner_started_from_can_be_unlearned(name):
    learner = taught("adahedge" if name == "hedge" else "hedge")
    learner.configure(name)
    labels = np.random.default_rng(6).integers(0, 2, 500)
    learner.run(np.column_stack([labels, 1 - labels, 1 - labels]), labels, ["a", "b", "c"])
    assert learner.record()["weights"]["a"] > 0.9


@each_learner
def test_settings_that_are_not_the_rules_change_no_answer(name):
    for use in main_uses(name):
        plot, steady, changed = script(use, random.Random(7), 30), use.predictor(), use.predictor()
        expected, answers = play(steady, plot), play(changed, plot[:25])
        changed.configure(window=5000, label_timeout=5)
        assert answers + play(changed, plot[25:]) == expected, use


@pytest.mark.parametrize(
    ("name", "change", "kept"),
    [
        ("hedge", {"eta": 2}, "best_expert"),
        ("halving-wm", {"horizon": 500}, "emptied_at"),
        ("soa-wm", {"horizon": 500}, "emptied_at"),
        ("perceptron", {"margin": 0.5}, "feature_weights"),
        ("winnow", {"eta": 2}, "feature_weights"),
        ("particle", {"coverage": 0.5}, "noise"),
        ("particle-cluster", {"concentration": 1}, "clusters"),
    ],
)
def test_new_parameters_keep_what_was_learned(name, change, kept):
    use = every_use(name)[0]
    predictor = use.predictor()
    play(predictor, script(use, random.Random(8), 40))
    before = predictor.record()[kept]
    predictor.configure(**change)
    assert before and predictor.record()[kept] == before


def test_a_new_rate_applies_to_all_that_hedge_has_seen():
    changed, always = Predictor("hedge", eta=0.1), Predictor("hedge", eta=2)
    for learner in (changed, always):
        learner.run([[0, 1]] * 3, [1] * 3)
    changed.configure(eta=2)
    assert changed.record()["weights"] == pytest.approx(always.record()["weights"])


def test_a_new_scale_keeps_the_separator_and_ends_its_bound():
    learner = Predictor("perceptron", margin=0.01)
    learner.predict(1, features={"x": 4})
    learner.learn(1, 0)
    before = learner.answer(2, features={"x": 3})["score"]
    assert learner.record()["bound"]
    learner.configure(scale=100)
    assert learner.answer(3, features={"x": 3})["score"] == pytest.approx(before)
    assert learner.record()["bound"] is None
