import copy
import json
from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from hedgerow import InputError, Predictor
from tests.support.driving import Driver, label, question


def test_it_draws_what_the_service_draws():
    driver, predictor = (
        Driver(defaults={"loss": "zero-one", "seed": 5}),
        Predictor(loss="zero-one", seed=5, tenant="acme"),
    )
    answers = []
    for i in range(60):
        driver.send(question(i), label(i, i % 2))
        answers.append({"tenant": "acme", "id": str(i), **predictor.answer(i, question(i)["advice"])})
        predictor.learn(i, i % 2)
    assert answers == driver.predictions and {answer["prediction"] for answer in answers} == {0, 1}
    assert predictor.record().items() <= driver.record().items()
    batch = Predictor(loss="zero-one", seed=5, tenant="acme").run([[0, 1]] * 60, np.arange(60) % 2, "ab")
    assert batch.tolist() == [answer["prediction"] for answer in answers]


def test_a_pending_id_gets_its_first_answer_and_an_unknown_one_is_refused():
    predictor = Predictor()
    assert predictor.predict(7, {"a": 1}) == predictor.predict("7", {"a": 1}) == 1
    predictor.forget(7)
    with pytest.raises(InputError, match="no question"):
        predictor.learn(7, 1)


def test_a_deep_copy_goes_its_own_way():
    predictor = Predictor()
    predictor.predict(1, {"a": 0, "b": 1})
    twin = copy.deepcopy(predictor)
    twin.learn(1, 1)
    assert twin.predict(2, {"a": 0, "b": 1}) > predictor.predict(2, {"a": 0, "b": 1}) == 0.5


def test_deep_nesting_is_refused():
    advice = {}
    for _ in range(5000):
        advice = {"a": advice}
    with pytest.raises(InputError, match=r"advice\.a"):
        Predictor().predict(1, advice)


def test_numpy_values_and_nan_are_taken():
    predictor = Predictor()
    assert predictor.predict(np.int64(1), {"a": np.float32(2), "b": np.nan, "c": np.int8(4)}) == 3
    predictor.learn(1, np.float32(2))
    assert predictor.record()["expert_losses"] == {"a": 0, "c": 4}


@pytest.mark.parametrize("bad", [float("nan"), float("inf"), 1e308, pytest.param(10**400, id="huge"), "high", None])
def test_a_refused_label_leaves_the_question_pending(bad):
    predictor = Predictor()
    predictor.predict(1, {"a": 1})
    with pytest.raises(InputError):
        predictor.learn(1, bad)
    assert predictor.record()["pending"] == 1


@pytest.mark.parametrize(
    ("advice", "labels", "words"),
    [
        ([[np.nan, np.inf]], [1], "row 0"),
        ([[1], [1]], [1, np.nan], "row 1"),
        ([[1]], [1, 2], "each label"),
        ([1], [1], "each"),
    ],
)
def test_run_refuses_a_bad_table_whole(advice, labels, words):
    predictor = Predictor()
    with pytest.raises(InputError, match=words):
        predictor.run(advice, labels)
    assert predictor.save() == Predictor().save()


@pytest.mark.parametrize(("task", "advice"), [("number", {"a": 0, "b": 1}), ("classes", {"a": 0, "b": 1})])
def test_saving_keeps_pending_questions_and_damage_is_refused(task, advice):
    predictor = Predictor(task=task)
    predictor.predict(1, advice)
    loaded = Predictor.load(predictor.save())
    damaged = json.loads(predictor.save())
    damaged["pending"]["1"] = damaged["pending"]["1"][32:]
    for each in (predictor, loaded):
        each.learn(1, 1)
    assert loaded.save() == predictor.save()
    for bad in (json.dumps(damaged).encode(), b"", b"[]", b"\x80\x04K\x01."):
        with pytest.raises(InputError):
            Predictor.load(bad)


@pytest.mark.parametrize(
    "features",
    [
        {"new": 1, "a": float("nan")},
        {"new": 1, "a": 1e308},
        {"new": 1, "a": "high"},
        {"a": None},
        {"": 1},
        {"a": 10**400},
    ],
)
def test_refused_features_change_nothing(features):
    predictor = Predictor("perceptron")
    predictor.predict(1, features={"a": 1})
    saved = predictor.save()
    with pytest.raises(InputError):
        predictor.predict(2, features=features)
    assert predictor.save() == saved


def test_a_growing_vocabulary_gives_the_same_in_any_spelling():
    rng, plain, spelt = np.random.default_rng(0), Predictor("winnow"), Predictor("winnow")
    for id in range(60):
        words = dict(zip(rng.integers(0, 3000, 20 * id).tolist(), rng.normal(size=20 * id).round(1), strict=True))
        answer = plain.answer(id, features={str(word): float(words[word]) for word in sorted(words) if words[word]})
        assert spelt.answer(id, features=words) == answer
        plain.learn(id, id % 2)
        spelt.learn(id, id % 2)
        spelt = Predictor.load(spelt.save()) if id % 9 == 0 else spelt
    assert spelt.save() == plain.save()


@pytest.mark.parametrize(
    ("settings", "first", "same", "others"),
    [
        (
            {},
            {"a": 1, "b": 2},
            {"b": 2.0, "a": True, "c": None},
            [{"a": 1}, {"a": 1, "b": 3}, {"a": 1, "b": 2, "c": 0}],
        ),
        ({"task": "classes"}, {"a": True, "b": {}}, {"a": {"1": 1}, "b": {}}, [{"a": False, "b": {}}, {"b": True}]),
        ({"task": "ranking"}, {"a": ["x", "y"]}, {"a": ("x", "y")}, [{"a": ["y", "x"]}]),
    ],
)
def test_a_pending_id_with_other_advice_is_a_conflict(settings, first, same, others):
    predictor = Predictor(**settings)
    answer, saved = predictor.answer(1, first), predictor.save()
    assert predictor.answer(1, same) == answer
    for other in others:
        with pytest.raises(InputError) as refusal:
            predictor.predict(1, other)
        assert refusal.value.reason == "conflicting_question" and predictor.save() == saved


@pytest.mark.parametrize("task", ["number", "classes"])
def test_weight_scales_every_account_and_zero_teaches_nothing(task):
    light, heavy, advice = (
        Predictor("hedge", task=task, eta=1),
        Predictor("hedge", task=task, eta=1e-3),
        {"a": 0, "b": 1},
    )
    for predictor, weight in ((light, None), (heavy, 1000)):
        for id in range(3):
            predictor.predict(id, advice, weight=weight)
        predictor.predict("ignored", advice, weight=0)
        for id in range(3):
            predictor.learn(id, 1)
        predictor.learn("ignored", 0)
    one, thousand = light.record(), heavy.record()
    for field in ("loss", "regret", "delay_cost", "recent_loss", "recent_regret", "total_weight"):
        assert thousand[field] == pytest.approx(1000 * one[field]) and one[field]
    assert thousand["expert_losses"] == {"a": 1000 * one["expert_losses"]["a"], "b": 0}
    assert thousand["weights"] == pytest.approx(one["weights"]) and thousand["rounds"] == 4
    for bad in (-1.0, np.nan, np.inf, "heavy"):
        with pytest.raises(InputError, match="weight"):
            heavy.predict("bad", advice, weight=bad)


def test_meta_and_target_time_are_copied_to_the_answer():
    predictor = Predictor()
    assert predictor.answer(1, {"a": 1}, meta={"order": [7]})["meta"] == {"order": [7]}
    assert predictor.answer(1, {"a": 1}, target_time=date(2030, 1, 2))["target_time"] == "2030-01-02"
    predictor.learn(1, 1)
    assert "meta" not in predictor.answer(1, {"a": 1})
    with pytest.raises(InputError, match="meta"):
        predictor.predict(2, {"a": 1}, meta="x" * 5000)


def test_advice_is_merged_until_all_experts_have_spoken():
    predictor = Predictor(experts=["a", "b", "c"])
    assert predictor.predict(1, {"a": 1}, weight=2) is predictor.predict(1, {"b": np.inf, "a": 1}) is None
    with pytest.raises(InputError, match=r"advice\.a"):
        predictor.predict(1, {"a": 2})
    predictor = Predictor.load(predictor.save())
    assert predictor.predict(1, {"c": 3}) == predictor.predict(1, {"a": 1}) == 2
    assert predictor.predict(2, {"c": 5}) is None and predictor.predict(2, wait=False) == 5
    predictor.learn(1, 1)
    assert predictor.record()["expert_losses"] == {"a": 0, "c": 8}
    predictor.retire("b")
    assert predictor.predict(3, {"a": 4, "c": 4}) == 4


def test_a_held_label_can_be_revised_until_its_question_is_forgotten():
    predictor = Predictor(label_hold="1h")
    predictor.predict(1, {"a": 0})
    for value, revision in [(1, None), (3, 2), (2, 1), (3, 2)]:
        predictor.learn(1, value, revision=revision)
    for value, words in [(4, "higher revision"), ("text", "does not suit")]:
        with pytest.raises(InputError, match=words):
            predictor.learn(1, value, revision=2)
    predictor = Predictor.load(predictor.save())
    assert predictor.record()["rounds"] == 0
    predictor.forget(1)
    assert (predictor.record()["loss"], predictor.record()["pending"]) == (9, 0)


@pytest.mark.parametrize("forgets_positives", [False, True])
def test_a_default_label_gives_what_all_labels_give_in_the_order_of_asking(forgets_positives):
    dice = np.random.default_rng(1)
    table, truth = dice.random((300, 2)), np.append(dice.random(299) < 0.1, False)
    full, silent = Predictor("hedge", loss="log"), Predictor("hedge", loss="log", default_label=False)
    for id, (a, b) in enumerate(table):
        assert full.predict(id, {"a": a, "b": b}) == silent.predict(id, {"a": a, "b": b})
    for id in truth.nonzero()[0][::-1]:
        silent.learn(id, 1)
    silent = Predictor.load(silent.save())
    for id in range(300):
        full.learn(id, truth[id])
        if forgets_positives or not truth[id]:
            silent.forget(id)
    assert silent.record() == full.record()


@pytest.mark.parametrize(
    "settings",
    [
        {"default_label": "no"},
        {"default_label": 2, "loss": "log"},
        {"default_label": 0.5, "loss": "zero-one"},
        {"default_label": 0, "task": "choice"},
        {"default_label": 0, "learner": "particle-cluster"},
    ],
)
def test_a_default_label_must_suit_the_task(settings):
    with pytest.raises(InputError, match="default_label"):
        Predictor(**settings)


def as_records(columns):
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


@pytest.mark.parametrize("frame", [dict, pa.table, as_records])
def test_run_keeps_the_names_of_a_frames_columns(frame):
    predictor = Predictor("hedge")
    predictor.run(frame({"right": [10.0] * 50, "wrong": [20.0] * 50}), [10] * 50)
    swapped = frame({"wrong": [20.0], "right": [10.0]})
    for experts in (None, ["right", "wrong"]):
        assert predictor.run(swapped, [10], experts) == pytest.approx(10, abs=0.01)
    assert predictor.record()["expert_losses"] == {"right": 0, "wrong": 5200}
    with pytest.raises(InputError, match=r"advice\.day"):
        predictor.run(frame({"right": [1.0], "day": ["Monday"]}), [1])


def test_run_takes_weights_unusable_advice_shadows_and_a_default_label():
    table, weights = [[0.1, 0.9, 0.5], [np.inf, 0.8, 0.5], [0.3, 0.6, np.nan]], [1, 5, 0.5]
    single, bulk = (Predictor(default_label=0, shadow=["c"]) for _ in range(2))
    answers = []
    for id, (row, weight) in enumerate(zip(table, weights, strict=True)):
        answers.append(single.predict(id, dict(zip("abc", row, strict=True)), weight=weight))
        if id == 1:
            single.learn(id, 1)
        single.forget(id)
    assert bulk.run(table, [np.nan, 1, np.nan], "abc", weights=weights).tolist() == answers
    assert bulk.record() == single.record()


def test_series_and_horizon_are_copied_to_the_answer():
    answer = Predictor("hedge").answer(1, {"a": 1}, series=7, horizon=np.int64(0))
    assert (answer["series"], answer["horizon"]) == ("7", 0)
