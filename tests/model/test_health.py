"""What a model can see of its tenant's health."""

import random

import pytest

from hedgerow import Predictor
from tests.model.test_experts import codes


def stream(predictor, first, end, labelled):
    dice = random.Random(first)
    for id in range(first, end):
        predictor.predict(id, {"calibrated": 0.02, "alarmist": 0.2})
        if (truth := int(dice.random() < 0.02)) in labelled:
            predictor.learn(id, truth)
        else:
            predictor.forget(id)
    return predictor


def test_labels_for_positives_alone_are_flagged_until_the_others_come():
    predictor = stream(Predictor(loss="log"), 0, 2000, [1])
    (finding,) = predictor.record()["health"]
    assert finding["code"] == "one_sided_labels" and "default_label" in finding["detail"]
    assert predictor.record()["weights"]["alarmist"] <= 0.5
    assert codes(stream(predictor, 2000, 2100, [0, 1])) == []


def sample(predictor, risk, kept, spell=lambda chance: chance, **more):
    """A stream of this risk, in which a negative and a positive get their label with the two chances in ``kept``."""
    dice = random.Random(1)
    for id in range(6000):
        predictor.predict(id, {"calibrated": spell(risk), "alarmist": spell(min(10 * risk, 0.99))}, **more)
        truth = int(dice.random() < risk)
        predictor.learn(id, truth) if id == 3 or dice.random() < kept[truth] else predictor.forget(id)
    return predictor


@pytest.mark.parametrize(
    ("task", "more"),
    [
        ("number", {}),
        ("number", {"series": "shop"}),
        ("classes", {"spell": lambda chance: {"1": chance, "0": 1 - chance}}),
    ],
)
def test_a_few_negatives_among_the_positives_mislead_nobody(task, more):
    predictor = sample(Predictor(task=task, loss="log"), 0.02, (0.001, 1), **more)
    assert codes(predictor) == ["one_sided_labels"] and predictor.record()["weights"]["alarmist"] < 0.6


@pytest.mark.parametrize("risk", [0.02, 0.85])
def test_a_fair_sample_of_labels_is_learned_whichever_value_is_common(risk):
    predictor = sample(Predictor(loss="log"), risk, (0.2, 0.2))
    assert codes(predictor) == [] and predictor.record()["weights"]["calibrated"] > 0.8


def test_labels_that_turn_one_sided_later_are_flagged():
    predictor = stream(Predictor(loss="log"), 0, 500, [0, 1])
    for id in range(500, 16_000):
        predictor.predict(id, {"calibrated": 0.02})
        predictor.forget(id) if id % 3 else predictor.learn(id, 1)
    assert codes(predictor) == ["one_sided_labels"]


def test_rare_positives_are_healthy_with_all_labels_or_a_default():
    full, default = Predictor(loss="log"), Predictor(loss="log", default_label=0)
    for first in range(0, 2000, 20):
        assert codes(stream(full, first, first + 20, [0, 1])) == codes(stream(default, first, first + 20, [1])) == []
    assert full.record()["weights"]["calibrated"] > 0.9


def classify(predictor, classes, spell, rounds=300):
    dice = random.Random(rounds)
    for _ in range(rounds):
        predictor.predict("q", {"a": f"c{dice.randrange(classes)}"})
        predictor.learn("q", spell(f"c{dice.randrange(classes)}"))
    return predictor


def test_labels_in_another_spelling_are_flagged_until_that_stops():
    predictor = classify(Predictor(task="classes"), 3, str.upper, 20)
    assert codes(predictor) == ["unmatched_labels"] and codes(classify(predictor, 3, str)) == []


def test_a_poor_expert_is_not_taken_for_another_spelling():
    assert codes(classify(Predictor(task="classes"), 10, str)) == []


def test_another_spelling_is_seen_among_thousands_of_classes():
    assert codes(classify(Predictor(task="classes"), 5000, str.upper, 2000)) == ["unmatched_labels"]
