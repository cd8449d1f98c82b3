"""A predictor gives what the engine gives, bit for bit, with every field and change that needs no clock."""

import random

import pytest

from hedgerow import InputError, Predictor
from tests.support.driving import SECOND, START, Driver, control, label, question

CHANGES = [
    {"learner": "hedge"},
    {"learner": "auto"},
    {"shadow": ["c"]},
    {"shadow": ["a", "e"]},
    {"shadow": None},
    {"inherit": {"e": "a"}},
    {"prior": {"a": 3, "b": 1}},
    {"loss": "log"},
    {"seed": 9},
    {"task": "ranking"},
]


def outcome_of(call, *arguments, **keywords):
    try:
        return call(*arguments, **keywords)
    except InputError as error:
        return error.reason


def advise(dice, task):
    chance = dice.choice([dice.random()] * 6 + [None, 1e300])
    return chance if task == "number" or chance is None else {"yes": chance, "no": 1 - chance}


@pytest.mark.parametrize("task", ["number", "classes"])
@pytest.mark.parametrize("seed", range(6))
def test_any_events_give_the_same_answers_and_records(task, seed):
    dice, pending = random.Random(seed), {}
    driver, predictor = Driver(defaults={"task": task}), Predictor(task=task, tenant="acme")
    for turn in range(200):
        id = dice.choice(list(pending)) if pending and dice.random() < 0.1 else turn
        advice = {name: advise(dice, task) for name in dice.sample("abcde", dice.randint(1, 5))}
        more = dice.choice([{}, {}, {"weight": 3}, {"weight": 0}, {"meta": [turn], "target_time": "2023-11-15"}])
        advice, more = (
            dice.choice([(advice, more), pending[id], (pending[id][0], more)]) if id != turn else (advice, more)
        )
        ((status, body),) = driver.send(question(id, advice, **more))
        answer = outcome_of(predictor.answer, id, advice, **more)
        if status == "rejected":
            # Unusable advice under a pending id is both, and the engine looks at the advice first.
            assert answer == body["reason"] or (answer, body["reason"]) == ("conflicting_question", "invalid")
        else:
            assert {"tenant": "acme", "id": str(id), **answer} == body
            pending.setdefault(id, (advice, more))
        if dice.random() < 0.08 and pending:
            settings, name = dice.choice(CHANGES), dice.choice("abcde")
            if dice.random() < 0.3:
                event, found = control("retire", experts=[name]), outcome_of(predictor.retire, name)
            else:
                event, found = control("configure", settings=settings), outcome_of(predictor.configure, **settings)
            assert driver.send(event)[0][1].get("reason") == found
            driver.restart()
        while pending and dice.random() < 0.45:
            id, truth = dice.choice(list(pending)), dice.choice([0, 1] if task == "number" else ["yes", "no"])
            driver.send(label(id, truth))
            predictor.learn(id, truth)
            del pending[id]
            ours, theirs = predictor.record(), driver.record()
            assert all(finding in theirs["health"] for finding in ours.pop("health"))
            assert ours.items() <= theirs.items()


def test_merging_and_default_labels_give_the_same():
    settings = {"loss": "log", "default_label": 0, "label_timeout": 10.5, "experts": ["a", "b"]}
    dice, answers = random.Random(0), []
    driver, predictor = Driver(defaults=settings), Predictor(tenant="acme", **settings)
    for id in range(100):
        driver.send(now=START + id * SECOND)
        predictor.forget(id - 11)
        for name, more in (("b", {"weight": 2}), ("a", {"meta": id})):
            advice = {name: dice.random()}
            driver.send(question(id, advice, **more))
            answer = predictor.answer(id, advice, **more)
        answers.append({"tenant": "acme", "id": str(id), **answer})
        if id >= 2 and dice.random() < 0.2:
            driver.send(label(id - 2, 1))
            predictor.learn(id - 2, 1)
    assert answers == driver.predictions and answers[-1]["rounds"] == 89
