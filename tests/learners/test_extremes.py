"""Every learner on legal extremes, and on imported states with one word changed."""

import base64
import math
import random
import zlib

import numpy as np
import pytest
from annotated_types import Ge, Le, Lt

from hedgerow import InputError, Predictor
from hedgerow.learners import registry
from tests.support.advice import GUARDED
from tests.support.conformance import EXPERTS, every_use, main_uses
from tests.support.referee import Referee, numbers_in

each_learner = pytest.mark.parametrize("name", registry.names())
SIZES = [0.0, 5e-324, 1e-300, 1e-160, 3e-160, 1e-120, 1e-60, 1e-9, 1.0, 7e4, 1e25, 1e50]
CHANCES = [0.0, 5e-324, 1e-300, 1e-15, 0.5, 1 - 1e-16, 1.0]
WEIGHTS = [0.0, 5e-324, 1e-300, 1e-50, 1.0, 1.0, 1e50]


def extreme_settings(use, rng):
    """Some of the learner's parameters at the ends of their ranges, and perhaps a lopsided prior."""
    chosen = {}
    for name, field in use.entry.parameters.model_fields.items():
        ends = [rule.ge for rule in field.metadata if isinstance(rule, Ge)]
        ends += [rule.le for rule in field.metadata if isinstance(rule, Le) and name not in ("particles", "clusters")]
        ends += [math.nextafter(rule.lt, 0) for rule in field.metadata if isinstance(rule, Lt)]
        ends += [True, False] * (field.annotation is bool)
        if ends and rng.random() < 0.7:
            chosen[name] = rng.choice(ends)
    if use.takes == "advice" and rng.random() < 0.3:
        chosen["prior"] = {"a": 1e50, "b": 0, "c": 1e-300}
    try:
        use.predictor(**chosen)
    except InputError:  # Some parameters only go together.
        return extreme_settings(use, rng)
    return chosen


def play_extremes(use, seed):
    """Each stream draws from a few of the extremes, so that some are tiny or huge throughout."""
    rng = random.Random(seed)
    referee, pending = Referee(use, **extreme_settings(use, rng)), []
    signed = [sign * size for size in rng.sample(SIZES, rng.randint(1, 4)) for sign in (1, -0.3)]
    is_chance = use.loss in ("log", "zero-one") and use.takes != "features"
    values = rng.sample(CHANCES, 3) if is_chance else signed
    weights = rng.choice([[1.0], rng.sample(WEIGHTS, 1), rng.sample(WEIGHTS, 3)])
    for now in range(30):
        names = rng.sample(EXPERTS, rng.choice([1, 2, 5, 5]))
        question, outcome = use.question(rng, names), rng.choice(use.outcomes())
        if use.task == "number" and use.takes != "instance":
            question = {use.takes: {name: rng.choice(values) for name in names}}
        if "context" in use.switches:
            question["features"] = {"place": rng.choice("pq"), "size": rng.choice(signed), "more": rng.choice(SIZES)}
        if use.task == "number" and use.loss != "zero-one":
            outcome = {"label": rng.choice(values)}
        elif use.task == "choice":
            outcome = {"losses": {action: rng.choice(signed) for action in "xyz"}}
            outcome = {"loss": rng.choice(signed)} if use.entry.bandit else outcome
        for copy in range(rng.choice([1, 1, 1, 8])):
            answer = referee.ask(f"{now}.{copy}", question, rng.choice(weights))
            assert all(map(math.isfinite, numbers_in(answer))), (use, seed, answer)
            pending += [(f"{now}.{copy}", outcome)] * use.entry.labelled
            while pending and rng.random() < 0.7:
                referee.tell(*pending.pop(0))
    referee.check()
    saved = referee.predictor.save()
    assert Predictor.load(saved).save() == saved, (use, seed)


@each_learner
def test_legal_extremes_give_finite_answers_and_true_bounds(name):
    for use in main_uses(name):
        for seed in range(3):
            play_extremes(use, seed)


@pytest.mark.slow
@each_learner
def test_legal_extremes_for_every_task_and_loss(name):
    uses = every_use(name)
    for seed in range(3, 243):
        play_extremes(uses[seed % len(uses)], seed)


@pytest.mark.parametrize("name", [*GUARDED, "hedge", "adahedge"])
@pytest.mark.parametrize(("loss", "size"), [("square", 1e-160), ("absolute", 1e-300), ("absolute", 1e-160)])
def test_values_whose_squares_underflow_break_neither_prediction_nor_bound(name, loss, size):
    learner, advice = Predictor(name, loss=loss), np.tile([size, 3 * size], (50, 1))
    predictions = learner.run(advice, np.zeros(50))
    assert ((size <= predictions) & (predictions <= 3 * size)).all()
    power = 2 if loss == "square" else 1
    assert 0 < np.sum(predictions**power - size**power) <= learner.record()["bound"] * (1 + 1e-12)
    assert learner.run([[1, 3]] * 50, [1] * 50)[-1] < 1.5


def with_word(snapshot, place, value):
    state = np.frombuffer(zlib.decompress(base64.b64decode(snapshot.state))).copy()
    state[place] = value
    return snapshot.model_copy(update={"state": base64.b64encode(zlib.compress(state.tobytes())).decode()})


@pytest.mark.parametrize(
    "name", [name if name == "squint" else pytest.param(name, marks=pytest.mark.slow) for name in registry.names()]
)
def test_an_import_with_one_word_changed_is_refused_or_harmless(name):
    change_each_word(every_use(name)[0])


@pytest.mark.slow
@pytest.mark.parametrize("use", [use for use in main_uses("auto") if use.switches and use.task == "choice"], ids=str)
def test_an_import_of_a_larger_auto_with_one_word_changed_is_refused_or_harmless(use):
    change_each_word(use, 15)


def change_each_word(use, further=250):
    rng = random.Random(0)
    rounds = [(use.question(rng, EXPERTS[:2]), rng.choice(use.outcomes())) for _ in range(12)]

    def play(predictor):
        answers = []
        for id, (question, outcome) in enumerate(rounds):
            answers.append(predictor.answer(id, **question))
            if use.entry.labelled:
                predictor.learn(id, **outcome)
        return [*answers, predictor.record()["weights"]]

    play(original := use.predictor())
    snapshot, refused = original.export(), 0
    words = len(zlib.decompress(base64.b64decode(snapshot.state))) // 8
    places = range(words) if words < 400 else [*range(150), *rng.sample(range(150, words), further)]
    for place in places:
        for value in (math.nan, math.inf, -1.0, 0.0, 1e-320, 1e30, 1e160, -1e160, 1e300):
            try:
                changed = Predictor.from_snapshot(with_word(snapshot, place, value))
            except InputError:
                refused += 1
            else:
                assert all(map(math.isfinite, numbers_in(play(changed)))), (place, value)
    assert refused > (len(places) if use.switches else words) // 4
