"""Panels and quantiles on legal extremes."""

import math
import random

import pytest

from hedgerow import Predictor

SIZES = [0.0, 5e-324, 1e-300, 1e-160, 3e-160, 1e-130, 1e-60, 1e-9, 1.0, 7e4, 1e25, 1e50]
WEIGHTS = [0.0, 5e-324, 1e-300, 1e-50, 1.0, 1.0, 1e50]
LEVELS = [[0.5], [0.05, 0.95], [1e-6, 0.3, 0.5, 1 - 1e-6], [level / 100 for level in range(1, 100)]]


@pytest.mark.parametrize("form", ["square", "absolute", "pinball", "quantiles", "no panel"])
def test_answers_stay_finite_and_in_order_and_the_state_can_be_loaded(form):
    for seed in range(150):
        dice, pending = random.Random(seed), []
        values = [sign * size for size in dice.sample(SIZES, dice.randint(1, 4)) for sign in (1, -0.3)]
        weights, levels = dice.choice([[1.0], dice.sample(WEIGHTS, 1), dice.sample(WEIGHTS, 3)]), dice.choice(LEVELS)
        settings = {"quantiles": {}, "no panel": {"panel": False}}.get(form, {"loss": form})
        predictor = Predictor(quantiles=levels, prior=dice.choice([None, {"a": 1e50, "b": 0}]), **settings)
        for id in range(60):
            advice = {name: dice.choice(values) for name in dice.sample("abcde", dice.choice([1, 2, 5]))}
            if form == "quantiles":
                advice = {name: {"1e-6": it, "0.999999": dice.choice(values)} for name, it in advice.items()}
            place = {"series": dice.randrange(3), "horizon": dice.choice([None, 1, 2])}
            answer = predictor.answer(id, advice, weight=dice.choice(weights), **place)
            said = list(answer["quantiles"].values())
            assert all(map(math.isfinite, [answer["prediction"], *said])) and said == sorted(said), seed
            pending.append(id)
            while pending and dice.random() < 0.6:
                predictor.learn(pending.pop(0), dice.choice(values))
        record = predictor.record()
        assert record["regret"] <= record["bound"] + 1e-12 * record["loss"], seed
        assert Predictor.load(predictor.save()).record() == record, seed
