"""An expert's life: unusable advice, shadow, inheritance, absence and retirement."""

import math
import random
import tracemalloc

import numpy as np
import pytest

from hedgerow import InputError, Predictor
from hedgerow.events.config import Limits

NUMBERS = {"good": 1.0, "poor": 0.0}
CLASSES = {"good": {"1": 0.9, "0": 0.1}, "poor": "0"}
BOTH = pytest.mark.parametrize(("task", "advice"), [("number", NUMBERS), ("classes", CLASSES)])


def teach(predictor, advice, rounds=50, name="taught"):
    for i in range(rounds):
        predictor.predict(f"{name}{i}", advice)
        predictor.learn(f"{name}{i}", 1)
    return predictor


def codes(predictor):
    return [finding["code"] for finding in predictor.record()["health"]]


@pytest.mark.parametrize(
    ("settings", "usable", "unusable"),
    [
        ({}, 0.2, [math.inf, -1e51, 10**400, "high", ["x"], {"x": 1.0}]),
        ({"loss": "log"}, 0.2, [1.5, -0.1]),
        ({"task": "classes"}, "x", [{}, {"x": 0.2}, {"x": math.inf}, {"x": 1.0, "y": math.nan}, 0.7, math.inf, ["x"]]),
        ({"task": "classes"}, "x", [{"x": 2.0, "y": -1.0}, {"x": 1e308, "y": 1e308}]),
        ({"task": "ranking"}, ["1", "y"], [[], ["y", "y"], "y"]),
    ],
)
@pytest.mark.parametrize("known", [False, True])
def test_unusable_advice_sleeps_and_is_counted(settings, usable, unusable, known):
    spoilt, clean = (Predictor("hedge", window=20, **settings) for _ in range(2))
    for each in (spoilt, clean):
        teach(each, {"b": usable, "c": usable} | ({"a": usable} if known else {}), 3)
    for i, bad in enumerate(unusable):
        assert spoilt.answer(i, {"a": bad, "b": usable}) == clean.answer(i, {"a": None, "b": usable})
        for each in (spoilt, clean):
            each.learn(i, 0)
        saved = spoilt.save()
        with pytest.raises(InputError, match="advice"):
            spoilt.predict("alone", {"a": bad, "new": bad})
        assert spoilt.save() == saved
    record = spoilt.record()
    assert record["unusable_advice"] == {"a": len(unusable)} and "'a'" in record["health"][-1]["detail"]
    assert clean.record() | {"health": []} == {k: v for k, v in record.items() if k != "unusable_advice"} | {
        "health": []
    }
    assert "bad_advice" in codes(spoilt) and "bad_advice" not in codes(teach(spoilt, {"b": usable}, 21))


@pytest.mark.parametrize("learner", ["auto", "hedge"])
@BOTH
def test_a_shadow_is_scored_and_changes_no_answer(learner, task, advice):
    watching, alone = Predictor(learner, task=task, shadow=["candidate"]), Predictor(learner, task=task)
    for i in range(40):
        given = advice | ({"late": advice["poor"]} if i > 20 else {})
        assert watching.answer(i, given | {"candidate": 1}) == alone.answer(i, given)
        for each in (watching, alone):
            each.learn(i, int(i % 5 > 0))
    record, loss = watching.record(), 8 * (1 if task == "number" else 2)
    assert record["shadow"] == {
        "candidate": {"rounds": 40, "loss": loss, "regret": pytest.approx(record["loss"] - loss)}
    }
    assert record["weights"] == alone.record()["weights"] | {"candidate": 0} and record["best_expert"] != "candidate"
    with pytest.raises(InputError, match="shadow"):
        watching.predict("only", {"candidate": 1})
    watching.configure(shadow=None)
    record = teach(watching, advice | {"candidate": 1}).record()
    assert (
        record["weights"]["candidate"] > 0 and record["expert_losses"]["candidate"] == loss and "shadow" not in record
    )


@BOTH
def test_an_expert_keeps_its_trust_through_a_time_in_shadow(task, advice):
    predictor = teach(Predictor("hedge", task=task, eta=0.1), advice, 10)
    weights = predictor.record()["weights"]
    predictor.predict("before", advice)
    predictor.configure(shadow=["good"])
    predictor.learn("before", 1)
    assert teach(predictor, advice, 5).record()["shadow"]["good"]["rounds"] == 16
    predictor.configure(shadow=[])
    assert predictor.record()["weights"] == pytest.approx(weights)


@pytest.mark.parametrize("learner", ["auto", "hedge", "ml-poly"])
@pytest.mark.parametrize("way", ["set first", "set after it joined", "out of shadow", "source retired"])
def test_an_heir_starts_with_the_trust_of_its_source(learner, way):
    early = {"inherit": {"good-v2": "good"}} if way != "set after it joined" else {}
    predictor = teach(Predictor(learner, **early, shadow=["good-v2"] * (way == "out of shadow")), NUMBERS, 200)
    if way == "source retired":
        predictor.retire("good")
    elif way == "out of shadow":
        teach(predictor, NUMBERS | {"good-v2": 1.0}, 5).configure(shadow=None)
    elif not early:
        predictor.predict("joins", {"good-v2": 1.0})
        predictor.configure(inherit={"good-v2": "good"})
    assert predictor.predict("q", {"good-v2": 1.0, "poor": 0.0}) > 0.95


@BOTH
def test_a_long_absent_expert_leaves_the_record_and_can_return(task, advice):
    predictor = teach(Predictor(task=task), advice | {"other": advice["poor"]})
    record = teach(predictor, {"poor": advice["poor"], "other": advice["poor"]}, 1001).record()
    assert record["weights"] == pytest.approx({"poor": 0.5, "other": 0.5}) and record["absent_experts"] == 1
    assert record["best_expert"] in record["expert_losses"].keys() == {"poor", "other"}
    assert teach(predictor, advice, 1).record()["weights"]["good"] > 0.5


@pytest.mark.parametrize("task", ["number", "classes"])
def test_versioned_names_make_room_for_each_other(task):
    predictor = Predictor(task=task, limits=Limits(experts=64))
    for i in range(1500):
        predictor.predict(i, {"steady": 1, f"model-v{i // 3}": 0})
        if i >= 30:
            predictor.learn(i - 30, 1)
    record = Predictor.load(predictor.save()).record()
    assert record["best_expert"] == "steady" and record["regret"] <= record["bound"] and len(record["weights"]) <= 64
    assert record["expert_losses"]["model-v480"] == (3 if task == "number" else 6)


def test_experts_in_use_do_not_make_room():
    predictor = teach(Predictor(limits=Limits(experts=2)), NUMBERS, 200)
    saved = predictor.save()
    with pytest.raises(InputError, match=r"limits\.experts") as refusal:
        predictor.predict("q", {"third": 1})
    assert refusal.value.reason == "limit" and predictor.save() == saved


@BOTH
def test_pending_questions_outlive_a_retirement(task, advice):
    predictor = teach(Predictor(task=task), {"a": advice["good"]} | advice, 5)
    before = predictor.record()["expert_losses"]
    for id, given in enumerate([{"a": 0} | advice, {"a": 0}, {"poor": advice["poor"]}]):
        predictor.predict(id, given)
    predictor.retire("a")
    assert predictor.predict(0, {"a": 0} | advice) == predictor.predict(0)
    predictor.predict(3, {"a": 1, "good": advice["good"]})  # It comes back as a newcomer.
    predictor = Predictor.load(predictor.save())
    for id in range(4):
        predictor.learn(id, 1)
    record = predictor.record()
    assert record["expert_losses"] == pytest.approx({"a": 0, **{name: before[name] * 7 / 5 for name in advice}})
    assert record["rounds"] == 9
    with pytest.raises(InputError, match="no expert named 'b'"):
        predictor.retire(["good", "b"])
    predictor.retire("a", "good", "poor")
    assert predictor.record()["weights"] == {} and float(predictor.predict(4, {"z": 1})) == 1


def test_a_particle_filter_goes_on_when_an_expert_retires():
    dice, predictor = np.random.default_rng(0), Predictor("particle", particles=4)
    table = dice.normal(size=(300, 3))
    predictor.run(table[:200], table[:200, 2], ["a", "b", "c"])
    predictor.retire("b")
    assert np.abs(predictor.run(table[200:, ::2], table[200:, 2], ["a", "c"]) - table[200:, 2]).mean() < 0.1
    predictor.predict("pending", {"a": 1})
    predictor.retire("a", "c")
    with pytest.raises(InputError, match="at least one expert"):
        predictor.predict("by features", features={"x": 1})


@pytest.mark.parametrize(("task", "one"), [("number", 0.5), ("classes", {str(i): 1 / 200 for i in range(200)})])
def test_a_question_costs_what_its_own_size_calls_for(task, one):
    sizes, dice = [], random.Random(0)
    for known in (2, 4096):
        predictor = Predictor(task=task)
        predictor.predict("wide", {f"e{i}": 1 for i in range(known)})
        predictor.predict("warm", {"e0": one, f"e{known - 1}": one})
        tracemalloc.start()
        for id in range(10):
            predictor.predict(id, {"e0": one, f"e{known - 1}": one})
        sizes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        predictor.learn(dice.randrange(10), 1)
    assert sizes[1] < 1.2 * sizes[0] + 1000


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"learner": "perceptron", "shadow": ["a"]}, "shadow"),
        ({"hypotheses": {"kind": "thresholds", "cuts": [1]}, "inherit": {"a": "b"}}, "inherit"),
        ({"inherit": {"a": "a"}}, "itself"),
    ],
)
def test_settings_for_experts_need_experts(settings, words):
    with pytest.raises(InputError, match=words):
        Predictor(**settings)
