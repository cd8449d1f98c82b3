import json

import numpy as np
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
