"""New settings and imports, with questions pending."""

import math
import random
from collections import Counter

import pytest

from hedgerow import InputError, Predictor
from hedgerow.events.config import Limits
from tests.model.test_experts import BOTH, NUMBERS, teach

THRESHOLDS = {"kind": "thresholds", "cuts": [1, 2]}


def import_into(predictor, other):
    """As the service does for a tenant."""
    predictor._adopt(predictor._model.importing(other._model, Limits()), predictor._waiting)


@pytest.mark.parametrize(
    "same",
    [{"loss": "square"}, {"task": "number", "learner": "auto"}, {"quantile": 0.9}, {"prior": {"x": 2}}, {"seed": 3}],
)
def test_settings_that_mean_the_same_change_nothing(same):
    predictor = teach(Predictor(), NUMBERS)
    predictor.predict("pending", NUMBERS)
    state = predictor.export().state
    predictor.configure(**same)
    assert predictor.export().state == state and predictor.record()["pending"] == 1


@BOTH
@pytest.mark.parametrize(
    "change", [{"learner": "boa"}, {"learner": "auto"}, {"eta": 0.5}, {"prior": {"good": 2, "poor": 1}}]
)
def test_a_change_keeps_pending_questions_accounts_and_trust(task, advice, change):
    predictor = teach(Predictor("hedge", task=task, eta=1), advice, 20)
    first, before = predictor.answer("pending", advice), predictor.record()
    predictor.configure(**change)
    record = predictor.record()
    for field in ("rounds", "loss", "expert_losses", "regret", "recent_regret", "pending", "best_expert"):
        assert record[field] == pytest.approx(before[field])
    assert record["weights"]["good"] > 0.95 and predictor.answer("pending", advice) == first
    predictor.learn("pending", 1)
    assert predictor.record()["expert_losses"]["poor"] == pytest.approx(before["expert_losses"]["poor"] * 21 / 20)


def test_a_new_loss_keeps_the_weights_and_starts_its_own_sums():
    predictor = teach(Predictor(), NUMBERS)
    predictor.predict("pending", {"good": 0.5, "poor": 7.0})
    predictor.configure(loss="log")
    assert predictor.record()["weights"]["good"] > 0.9
    predictor.learn("pending", 1)
    record = predictor.record()
    assert (record["loss_name"], record["rounds"]) == ("log", 1)
    assert record["expert_losses"] == pytest.approx({"good": math.log(2), "poor": 0})


def test_an_answer_keeps_the_names_of_its_fields_under_another_learner():
    predictor = teach(Predictor("particle", particles=4), NUMBERS, 5)
    first = predictor.answer("pending", NUMBERS)
    predictor.configure("auto")
    assert predictor.answer("pending", NUMBERS) == first and {"lower", "upper"} <= first.keys()
    predictor.learn("pending", 1)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"task": "classes"}, "task"),
        ({"learner": "perceptron"}, "carried advice"),
        ({"hypotheses": THRESHOLDS}, "hypo"),
    ],
)
def test_a_change_that_would_lose_something_needs_force(change, words):
    Predictor().configure(**change)
    predictor = teach(Predictor(), NUMBERS)
    predictor.predict("pending", NUMBERS)
    saved = predictor.save()
    with pytest.raises(InputError, match=words) as refusal:
        predictor.configure(**change)
    assert refusal.value.reason == "needs_force" and predictor.save() == saved
    predictor.configure(**change, force=True)
    assert predictor.save() == Predictor(**change).save()


@BOTH
def test_an_import_is_told_the_questions_of_the_model_it_replaces(task, advice):
    live = Predictor(task=task)
    live.predict("all", {"a": advice["good"]} | advice)
    live.predict("unknown to the import", {"a": advice["poor"]})
    backtest = teach(
        teach(Predictor("hedge", task=task), {"poor": advice["poor"]}, 1), advice | {"b": advice["poor"]}, 9
    )
    import_into(live, backtest)
    assert live.record() == backtest.record() | {"pending": 2}
    live = Predictor.load(live.save())
    live.learn("all", 1)
    live.learn("unknown to the import", 1)
    good, poor = (0, 1) if task == "number" else (0.02, 2)
    assert live.record()["expert_losses"] == pytest.approx(
        {"poor": 11 * poor, "b": 9 * poor, "good": 10 * good, "a": good + poor}
    )


def test_an_import_by_features_is_told_pending_questions_by_name():
    live, backtest = Predictor("perceptron"), Predictor("perceptron")
    live.predict("pending", features={"spam": 1, "cheap": 2})
    for id, (features, truth) in enumerate([({"zebra": 1}, 0), ({"spam": 3, "ham": 1}, 1)]):
        backtest.predict(id, features=features)
        backtest.learn(id, truth)
    import_into(live, backtest)
    backtest.predict("pending", features={"spam": 1, "cheap": 2})
    for each in (live, backtest):
        each.learn("pending", 0)
    for word in ("spam", "cheap", "ham", "zebra"):
        assert live.answer(word, features={word: 1}) == backtest.answer(word, features={word: 1})
    with pytest.raises(InputError, match="force"):
        import_into(live, teach(Predictor(), NUMBERS))
    with pytest.raises(InputError, match="force"):
        live.configure("winnow")


@pytest.mark.parametrize("task", ["number", "classes"])
@pytest.mark.parametrize("seed", range(25))
def test_accounts_and_bound_hold_through_any_changes(task, seed):
    """The losses and regrets are summed here, from the answers. A twin is saved and loaded as it goes."""
    dice, twins = random.Random(seed), [Predictor(task=task), Predictor(task=task)]
    pending, losses, regrets, total = {}, Counter(), Counter(), 0.0
    times, shadow = 1 if task == "number" else 2, []
    for id in range(150):
        chances = {
            name: dice.random() ** (1 + "abcde".index(name)) for name in dice.sample("abcde", dice.randint(2, 5))
        }
        advice = chances if task == "number" else {name: {"1": p, "0": 1 - p} for name, p in chances.items()}
        weight = dice.choice([None, None, 0.0, 0.5, 20.0])
        answer, same = (each.answer(id, advice, weight=weight) for each in twins)
        ours = answer["prediction"] if task == "number" else answer["probabilities"]["1"]
        pending[id] = ours, chances, 1 if weight is None else weight
        assert answer == same
        if dice.random() < 0.1:
            shadow = dice.sample("abcde", dice.randint(0, 1))
            change = dice.choice(
                [
                    {"learner": dice.choice(["auto", "hedge", "boa", "fixed-share"])},
                    {"prior": {name: dice.random() for name in "abc"}},
                    {"inherit": dict([dice.sample("abcde", 2)])},
                ]
            )
            for each in twins:
                each.configure(**change, shadow=shadow)
        elif dice.random() < 0.05:
            name = dice.choice(list(chances))
            for each in twins:
                each.retire(name)
            for kept in (losses, regrets, *(chances for _, chances, _ in pending.values())):
                kept.pop(name, None)
            twins[1] = Predictor.load(twins[1].save())
        while pending and dice.random() < 0.5:
            due, truth = dice.choice(list(pending)), int(dice.random() < 0.3)
            ours, chances, weight = pending.pop(due)
            total += times * weight * (ours - truth) ** 2
            for name, chance in chances.items() if weight else ():
                losses[name] += times * weight * (chance - truth) ** 2
                regrets[name] += times * weight * ((ours - truth) ** 2 - (chance - truth) ** 2)
            for each in twins:
                each.learn(due, truth)
            record = twins[0].record()
            assert record["loss"] == pytest.approx(total)
            assert all(record["expert_losses"].get(name, 0) == pytest.approx(losses[name]) for name in losses)
            worst = max((regrets[name] for name in regrets if name not in shadow), default=0)
            assert worst <= record["bound"] + 1e-9
            assert record["regret"] == pytest.approx(regrets[record["best_expert"]])
    assert twins[0].save() == twins[1].save()
