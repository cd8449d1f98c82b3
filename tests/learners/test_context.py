"""``auto`` with features beside the advice, and full labels."""

import random

import numpy as np
import pytest

from hedgerow import InputError, Predictor
from tests.support.driving import Driver, control, label, question


def stream(count, rounds=3000):
    """Each segment's best model has a third of the others' error."""
    rng = np.random.default_rng(count + 1)
    segments, labels = rng.integers(count, size=rounds), rng.normal(50, 5, rounds)
    errors = rng.normal(size=(rounds, 3)) * np.where(segments[:, None] % 3 == np.arange(3), 1, 3)
    return segments.tolist(), (labels[:, None] + errors).tolist(), labels.tolist()


def total_loss(rows, features=lambda segment: None, apart=False):
    predictors, total = {}, 0.0
    for id, (segment, advice, truth) in enumerate(zip(*rows, strict=True)):
        auto = predictors[segment * apart] = predictors.get(segment * apart) or Predictor()
        total += (auto.predict(id, dict(zip("abc", advice, strict=True)), features=features(segment)) - truth) ** 2
        auto.learn(id, truth)
    return total


@pytest.mark.parametrize(("count", "most"), [(3, 1.05), (24, 1.05), (400, 1.0)])
@pytest.mark.parametrize("spell", [str, int])
def test_one_tenant_with_the_feature_matches_a_tenant_for_each_segment(count, most, spell):
    rows = stream(count)
    assert total_loss(rows, lambda segment: {"segment": spell(segment)}) < most * total_loss(rows, apart=True)


def test_a_measurement_tells_the_segment():
    rows, rng = stream(3), random.Random(0)
    assert total_loss(rows, lambda segment: {"size": 1e6 + segment + rng.random()}) < 0.6 * total_loss(rows)


@pytest.mark.parametrize("useful", [lambda segment: {}, lambda segment: {"segment": str(segment)}])
def test_twenty_noise_features_cost_under_two_percent(useful):
    rows, rng = stream(3), random.Random(1)

    def noisy(segment):
        return useful(segment) | {f"n{at}": rng.gauss(0, 1) if at % 2 else rng.choice("pqrst") for at in range(20)}

    assert total_loss(rows, noisy) < 1.02 * total_loss(rows, useful)


@pytest.mark.parametrize(
    ("settings", "say", "outcome"),
    [
        ({"loss": "log"}, lambda truth: 0.1 + 0.8 * truth, lambda truth: {"label": truth}),
        ({"loss": "zero-one"}, float, lambda truth: {"label": truth}),
        ({"task": "classes"}, "xy".__getitem__, lambda truth: {"label": "xy"[truth]}),
        ({"task": "ranking"}, [["x", "y"], ["y", "x"]].__getitem__, lambda truth: {"label": "xy"[truth]}),
        ({"task": "choice"}, "xy".__getitem__, lambda truth: {"losses": {"x": 5 + truth, "y": 6 - truth}}),
    ],
)
def test_every_task_learns_who_is_right_where(settings, say, outcome):
    def excess(with_features):
        rng, auto, least = random.Random(2), Predictor(**settings), Predictor(**settings)
        for id in range(1000):
            truth, knows = rng.randrange(2), rng.choice("abc")
            advice = {name: say(truth if name == knows else rng.randrange(2)) for name in "abc"}
            auto.predict(id, advice, features={"region": knows} if with_features else None)
            least.predict(id, {"right": say(truth)})
            auto.learn(id, **outcome(truth)), least.learn(id, **outcome(truth))
        assert auto.record()["regret"] <= auto.record()["bound"]
        return auto.record()["loss"] - least.record()["loss"]

    assert excess(True) < 0.25 * excess(False)


def test_the_first_features_keep_what_was_learned_and_the_questions_that_wait():
    plain, switched = Predictor(), Predictor()
    for auto, features in ((plain, None), (switched, {"hour": 1})):
        auto.run([[0, 1]] * 50, [0.2] * 50, experts="ab")
        auto.predict("early", {"a": 0, "b": 1})
        auto.predict("late", {"a": 0, "b": 1}, features=features)
        auto.learn("early", 0.3), auto.learn("late", 0.1)
    assert switched.record() == plain.record()
    assert switched.export().settings.parameters == {"context": True}


def test_quantiles_from_errors_surround_the_prediction_that_context_gives():
    plain, ranged = Predictor(), Predictor(quantiles=[0.1, 0.9])
    for id, (segment, advice, truth) in enumerate(zip(*stream(3, 300), strict=True)):
        given = {"advice": dict(zip("abc", advice, strict=True)), "features": {"segment": str(segment)}}
        answer = ranged.answer(id, **given)
        assert answer["prediction"] == plain.predict(id, **given)
        ranged = Predictor.load(ranged.save()) if id == 100 else ranged
        plain.learn(id, truth), ranged.learn(id, truth)
    assert answer["quantiles"]["0.1"] < answer["prediction"] < answer["quantiles"]["0.9"]


def test_context_can_be_turned_off_and_a_repeat_must_have_the_same():
    (auto := Predictor()).predict(1, {"a": 0}, features={"hour": 1, "place": "x"})
    assert auto.predict(1, {"a": 0}, features={"place": "x", "hour": 1.0}) == 0
    with pytest.raises(InputError, match="other advice"):
        auto.predict(1, {"a": 0}, features={"hour": 1, "place": "y"})
    auto.configure(context=False)
    auto.predict(2, {"a": 0}, features={"hour": 1})
    auto.learn(1, 0), auto.learn(2, 0)
    assert len(auto.save()) < 10_000


@pytest.mark.parametrize("learner", [{"learner": "perceptron"}, {"learner": "particle"}])
def test_learners_of_numeric_features_refuse_text_by_name(learner):
    with pytest.raises(InputError, match=r"features\.colour: must be a number"):
        Predictor(**learner).predict(1, features={"size": 1, "colour": "red"})


@pytest.mark.parametrize(("batch", "take_turns"), [(1, False), (7, True), (1000, False)])
def test_the_engine_switches_at_the_same_event_as_a_predictor(batch, take_turns):
    rng, expected = random.Random(3), []
    predictors = {"acme": Predictor(tenant="acme"), "ads": Predictor(task="choice", tenant="ads")}
    events = [control("configure", "ads", settings={"task": "choice"})]
    for id in range(80):
        for tenant, predictor in predictors.items():
            advice = {"a": rng.random(), "b": rng.random()}
            given = {"features": {"place": rng.choice("pq"), "hour": id % 5}} if id > 20 and id % 7 else {}
            events.append(question(id, advice, tenant, **given))
            expected.append({"tenant": tenant, "id": str(id), **predictor.answer(id, advice, **given)})
            if id >= 3:
                logged = {"action": "a", "propensity": 0.5} if id % 4 == 0 else {}
                told = {"losses": {"a": 0, "b": 1}} if id < 9 else {"reward": rng.random(), **logged}
                told = told if tenant == "ads" else {"label": rng.random()}
                events.append({"tenant": tenant, "id": id - 3, **told})
                predictor.learn(id - 3, **told)
    driver = Driver(take_turns=take_turns)
    for start in range(0, len(events), batch):
        driver.send(*events[start : start + batch])
        driver.restart()
    assert driver.rejected == []
    for tenant, predictor in predictors.items():
        assert [it for it in driver.predictions if it["tenant"] == tenant] == [
            it for it in expected if it["tenant"] == tenant
        ]
        assert driver.engine.export(tenant).state == predictor.export().state
    assert driver.engine.export("ads").settings.parameters == {"context": True, "bandit": True}


def test_a_refused_question_turns_nothing_on():
    driver = Driver()
    driver.send(question(1), question(2, {"a": "text"}, features={"hour": 1}), label(1))
    assert (driver.reasons, driver.engine.export("acme").settings.parameters) == (["invalid"], {})
