"""The classes, ranking and choice tasks."""

import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow import InputError, Predictor
from hedgerow.learners import registry
from tests.support.driving import Driver, label, question

GENERAL = [name for name in registry.names() if "classes" in registry.find(name).tasks]


@pytest.mark.parametrize(
    ("loss", "ours", "theirs"),
    [
        ("square", 2 * 0.6**2, {"a": 2, "b": 2 * 0.2**2}),
        ("log", -math.log(0.4), {"a": -math.log(1e-15), "b": -math.log(0.8)}),
        ("zero-one", 0.6, {"a": 1, "b": 0.2}),
    ],
)
def test_classes_take_names_and_probabilities(loss, ours, theirs):
    predictor = Predictor("hedge", task="classes", loss=loss)
    answer = predictor.answer(1, {"a": "cat", "b": {"dog": 0.8, "cat": 0.2}, "c": None})
    assert answer["probabilities"] == pytest.approx({"cat": 0.6, "dog": 0.4})
    assert answer["prediction"] == "cat" or loss == "zero-one"
    predictor.learn(1, "dog")
    assert predictor.record()["loss"] == pytest.approx(ours)
    assert predictor.record()["expert_losses"] == pytest.approx(theirs)


@pytest.mark.parametrize(("advised", "truth"), [(2, "2"), ("2", 2), ({"2": 1.0}, 2.0), ("true", True), ("2.0", 2)])
def test_a_class_may_be_spelt_as_a_number(advised, truth):
    predictor = Predictor(task="classes")
    predictor.predict(1, {"a": advised})
    predictor.learn(1, truth)
    assert (predictor.record()["loss"], predictor.record()["mistakes"]) == (0, 0)


def test_a_class_that_nobody_named_is_a_full_miss():
    predictor = Predictor(task="classes")
    predictor.predict(1, {"a": "cat"})
    predictor.learn(1, "yak")
    assert (predictor.record()["loss"], predictor.record()["regret"]) == (2, 0)


def test_the_default_learner_finds_a_mix_of_classifiers_better_than_each():
    predictor, dice = Predictor(task="classes"), random.Random(1)
    for i in range(1500):
        truth = dice.choice("xyz")
        predictor.predict(i, {name: truth if dice.random() < 0.6 else dice.choice("xyz") for name in "abcde"})
        predictor.learn(i, truth)
    assert predictor.record()["loss"] < 0.6 * predictor.record()["best_loss"]


def test_ranking_follows_the_expert_that_puts_the_chosen_item_first():
    predictor, advice = Predictor(task="ranking"), {"good": ["b", "a", "c"], "bad": ["c", "a"]}
    for i in range(40):
        ranking = predictor.predict(i, advice)
        assert ranking in (["b", "a", "c"], ["c", "a", "b"])
        predictor.learn(i, "b" if i else "a")
    assert ranking == advice["good"]
    assert predictor.record()["expert_losses"] == {"bad": 39.5, "good": 0.5}


def test_choice_with_all_losses_is_hedge():
    predictor = Predictor("hedge", task="choice", eta=1)
    predictor.predict(1, {"x": 1, "y": 1})
    with pytest.raises(InputError, match="each expert"):
        predictor.learn(1, losses={"x": 1})
    predictor.learn(1, losses={"x": 1, "y": 0, "unknown": 5})
    chances = predictor.answer(2, {"x": 1, "y": 1})["probabilities"]
    assert chances["y"] == pytest.approx(1 / (1 + math.exp(-1))) and predictor.record()["loss"] == 0.5
    draws = [predictor.predict(i, {"x": 1, "y": 1}) for i in range(3, 2003)]
    assert draws.count("y") / 2000 == pytest.approx(chances["y"], abs=0.03)


def test_choice_takes_losses_by_action():
    predictor = Predictor("hedge", task="choice")
    predictor.predict(1, {"bold": "buy", "shy": {"buy": 0.25, "wait": 0.75}})
    predictor.learn(1, losses={"buy": 4, "wait": 0})
    assert predictor.record()["expert_losses"] == {"bold": 4, "shy": 1}


def test_exp4_weighs_a_loss_by_the_chance_at_question_time():
    predictor, advice = Predictor("exp4"), {"a": "left", "b": "right", "c": {"left": 0.5, "right": 0.5}}
    chosen = predictor.predict("late", advice)
    for i in range(5):
        predictor.learn(i, loss=float(predictor.predict(i, advice) == "left"))
    before = predictor.record()["expert_losses"]
    predictor.learn("late", loss=0.5)
    added = {name: loss - before[name] for name, loss in predictor.record()["expert_losses"].items()}
    assert added == pytest.approx({"a": float(chosen == "left"), "b": float(chosen == "right"), "c": 0.5})
    assert predictor.record()["estimated"]


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_exp3_finds_the_best_arm_at_any_scale(scale):
    means, dice, picks = {"a": 0.5, "b": 0.3, "c": 0.6, "d": 0.5}, random.Random(1), []
    predictor = Predictor("exp3", prior=dict.fromkeys(means, 1))
    for i in range(4000):
        picks.append(predictor.predict(i))
        if i >= 10:
            predictor.learn(i - 10, loss=scale * (dice.random() < means[picks[i - 10]]))
    assert picks[-1000:].count("b") > 900 and predictor.record()["regret"] <= predictor.record()["bound"]


@pytest.mark.parametrize(
    ("task", "advice", "words"),
    [
        ("classes", {"a": {"x": 0.2}}, "sum to 1"),
        ("classes", {"a": {}}, "sum to 1"),
        ("classes", {"a": 0.7}, "whole number"),
        ("classes", {"a": ["x"]}, "takes a name"),
        ("ranking", {"a": ["x", "x"]}, "distinct items"),
        ("choice", {}, "at least one"),
    ],
)
def test_bad_advice_is_explained(task, advice, words):
    with pytest.raises(InputError, match=words):
        Predictor(task=task).predict(1, advice)


def test_only_a_bandit_learner_takes_the_chosen_loss_alone():
    predictor = Predictor("hedge", task="choice")
    predictor.predict(1, {"x": 1})
    with pytest.raises(InputError, match="exp3"):
        predictor.learn(1, loss=1)


def test_a_retry_gets_the_first_ranking_after_its_label_and_a_restart():
    driver, asked = Driver(defaults={"task": "ranking"}), question(1, {"a": ["x", 7], "b": [7, "x"]})
    first = driver.send(label(1, 7), asked)[1][1]
    driver.restart()
    assert driver.send(asked) == [("duplicate", first)] and driver.record()["expert_losses"] == {"a": 0.5, "b": 0}


@pytest.mark.parametrize("learner", [*GENERAL, "exp4"])
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 9999).map(random.Random), st.integers(0, 4))
def test_regret_stays_within_the_bound_against_an_adversary(learner, dice, variant):
    task, loss = [
        ("classes", "square"),
        ("classes", "log"),
        ("classes", "zero-one"),
        ("ranking", None),
        ("choice", None),
    ][4 if learner == "exp4" else variant]
    predictor, waiting = Predictor(learner, task=task, loss=loss), {}
    for i in range(120):
        names = dice.sample("abcde"[: 2 + i // 30], dice.randint(1, 2 + i // 30))
        answer = predictor.predict(
            i, {e: dice.sample("xyz", 2) if task == "ranking" else dice.choice("xyz") for e in names}
        )
        waiting[i] = answer[0]
        while waiting and dice.random() < 0.5:
            id = dice.choice(list(waiting))
            chosen = waiting.pop(id)
            if task != "choice":
                predictor.learn(id, dice.choice([name for name in "xyz" if name != chosen]))
            elif learner == "exp4":
                predictor.learn(id, loss=float(chosen != "x"))
            else:
                predictor.learn(id, losses={name: 5.0 * (name == chosen) - 1 for name in "xyz"})
            record = predictor.record()
            assert record["regret"] <= record["bound"] + 1e-9


SPELLINGS = [(True, False), ("True", "False"), ("true", "FALSE"), (1, 0), (1.0, -0.0), ("1", "0"), ("1.0", "0.0")]


@pytest.mark.parametrize(("yes", "no"), [*SPELLINGS, (np.True_, np.False_)])
def test_a_class_is_one_class_however_it_is_spelt(yes, no):
    predictor = Predictor(task="classes")
    for truth, other in SPELLINGS:
        answer = predictor.answer(1, {"river": {yes: 0.9, no: 0.1}, "vote": truth, "wrong": other})
        assert len(answer["probabilities"]) == 2
        predictor.learn(1, truth)
    assert predictor.record()["expert_losses"] == pytest.approx({"river": 7 * 0.02, "vote": 0, "wrong": 7 * 2})
    assert predictor.record()["mistakes"] == 0
