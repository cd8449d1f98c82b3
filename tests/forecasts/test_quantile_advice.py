"""Quantiles as advice."""

from statistics import NormalDist

import numpy as np
import pytest

from hedgerow import InputError, Predictor

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
NORMAL = np.array([NormalDist().inv_cdf(level) for level in LEVELS])


def normal(mean, deviation):
    return dict(zip(map(str, LEVELS), (mean + deviation * NORMAL).tolist(), strict=True))


def pinball(quantiles, label):
    return np.mean([max(float(at) * (label - it), (float(at) - 1) * (label - it)) for at, it in quantiles.items()])


def play(predictor, rounds, delay):
    """Each round is advice, a label and keywords. Returns the answers."""
    answers = []
    for now in range(len(rounds) + delay):
        if now < len(rounds):
            answers.append(predictor.answer(now, rounds[now][0], **rounds[now][2]))
        if now >= delay:
            predictor.learn(now - delay, rounds[now - delay][1])
    return answers


@pytest.mark.parametrize("learner", ["auto", "hedge", "adahedge", "boa", "ml-poly", "squint", "fixed-share"])
@pytest.mark.parametrize(("size", "delay"), [(1.0, 0), (1.0, 7), (1e-200, 3), (1e40, 3)])
def test_they_never_cross_and_the_regret_is_within_the_bound(learner, size, delay):
    dice, rounds = np.random.default_rng(delay), []
    for turn in range(150):
        scale = size * 10.0 ** (turn % 3)
        truth = scale * dice.standard_t(2)
        advice = {name: normal(scale * dice.normal(), scale * dice.random()) for name in "abc" if dice.random() < 0.8}
        advice["seer"] = normal(truth if turn > 40 else 1e4 * scale, 0.01 * scale)
        rounds.append((advice, truth, {"series": turn % 3, "weight": float(dice.choice([0, 0.5, 1, 1, 9]))}))
    predictor = Predictor(learner, quantiles=LEVELS)
    answers, record = play(predictor, rounds, delay), predictor.record()
    regrets, total = dict.fromkeys(record["weights"], 0.0), 0.0
    for answer, (advice, truth, more) in zip(answers, rounds, strict=True):
        values, own = list(answer["quantiles"].values()), pinball(answer["quantiles"], truth)
        assert values == sorted(values) and answer["prediction"] == answer["quantiles"]["0.5"]
        total += more["weight"] * own
        for name, given in advice.items():
            regrets[name] += more["weight"] * (own - pinball(given, truth))
    assert record["loss_name"] == "pinball" and record["loss"] == pytest.approx(total, rel=1e-9, abs=0)
    assert record["regret"] == pytest.approx(max(regrets.values()), rel=1e-9, abs=0)
    assert max(regrets.values()) <= record["bound"]


def test_the_net_holds_the_regret_when_the_best_expert_looks_wild():
    predictor, dice, regret = Predictor(quantiles=LEVELS), np.random.default_rng(0), 0.0
    for turn in range(1000):
        truth = 1000 * dice.choice([-1.0, 1.0])
        advice = {"seer": normal(truth, 1)} | {name: normal(dice.normal(), 1) for name in "abcd"}
        regret += pinball(predictor.answer(turn, advice)["quantiles"], truth) - pinball(advice["seer"], truth)
        predictor.learn(turn, truth)
    assert regret <= predictor.record()["bound"] < 0.05 * 1000 * 500  # The others lose 500 a round.


def test_experts_that_are_too_sure_are_widened_and_the_coverage_is_published():
    dice, rounds = np.random.default_rng(1), []
    for turn in range(4000):
        scale = 10.0 ** (turn % 4)
        advice = {name: normal(scale * (50 + 0.2 * dice.normal()), 0.4 * scale) for name in "abc"}
        rounds.append((advice, scale * (50 + dice.normal()), {"series": turn % 4}))
    predictor = Predictor(quantiles=LEVELS)
    below = [
        [truth <= value for value in answer["quantiles"].values()]
        for answer, (_, truth, _) in zip(play(predictor, rounds, 20), rounds, strict=True)
    ]
    assert list(predictor.record()["coverage"].values()) == pytest.approx(np.mean(below, axis=0))
    assert np.mean(below[2000:], axis=0) == pytest.approx(LEVELS, abs=0.04)


def test_a_small_series_is_calibrated_though_the_large_ones_need_no_widening():
    predictor, dice, covered = Predictor(quantiles=[0.1, 0.5, 0.9]), np.random.default_rng(8), []
    truths = dice.normal(size=4000)
    for turn in range(4000):
        size, miss = (1.0, 8) if turn % 2 else (1000.0, 1)
        advice = {name: {"0.1": -1.28 * size, "0.5": 0.0, "0.9": 1.28 * size} for name in "ab"}
        truths[turn] *= size * miss
        low, _, high = predictor.answer(turn, advice, series=turn % 2)["quantiles"].values()
        covered.append(low <= truths[turn] <= high)
        if turn >= 40:
            predictor.learn(turn - 40, truths[turn - 40])
    assert [np.mean(covered[2000 + series :: 2]) for series in (0, 1)] == pytest.approx([0.8, 0.8], abs=0.04)


def test_prompt_labels_have_no_cost_of_delay():
    dice, predictor = np.random.default_rng(9), Predictor(quantiles=LEVELS)
    advice = [{name: normal(dice.normal(), 0.3) for name in "abc"[: 2 + turn // 100]} for turn in range(200)]
    play(predictor, [(it, dice.normal(), {}) for it in advice], 0)
    assert predictor.record()["delay_cost"] == pytest.approx(0, abs=1e-9)


def test_a_wild_expert_is_drawn_in_from_the_first_question():
    advice = {"a": normal(100, 5), "b": normal(102, 5), "c": normal(97, 6), "wild": normal(1e9, 1e8)}
    quantiles = Predictor(quantiles=LEVELS).answer(1, advice)["quantiles"]
    assert 75 < quantiles["0.05"] < quantiles["0.95"] < 135


def test_widening_does_not_make_counts_negative():
    advice = {"a": {"0.05": 0, "0.5": 3, "0.95": 9}, "b": {"0.05": 0, "0.5": 5, "0.95": 9}}
    assert Predictor(quantiles=[0.05, 0.95]).answer(1, advice)["quantiles"]["0.05"] == 0


def test_levels_may_be_spelt_ordered_and_chosen_otherwise():
    def answer(advice):
        return Predictor("hedge", quantiles=[0.9, 0.1]).answer(1, {"a": advice})

    expected = {"prediction": 2.0, "rounds": 0, "quantiles": {"0.1": 1.0, "0.9": 3.0}}
    assert answer({"0.90": 3, ".1": 1, "5e-1": 2}) == answer({0.01: -9, 0.1: 1, 0.9: 3}) == expected
    assert answer({"0.1": 3, "0.5": 2, "0.9": 1}) == expected  # Crossed quantiles are put in order.


@pytest.mark.parametrize(
    "bad", [3.0, "high", {}, {"low": 1}, {"0.25": 1, "0.75": 2}, normal(np.inf, 1), {"5": 1, "95": 2}]
)
def test_advice_that_cannot_be_used_sleeps_and_is_counted(bad):
    predictor, good = Predictor(quantiles=LEVELS), normal(5, 1)
    assert predictor.answer(1, {"a": bad, "b": good}) == Predictor(quantiles=LEVELS).answer(1, {"b": good})
    predictor.learn(1, 5)
    assert predictor.record()["unusable_advice"] == {"a": 1} and predictor.record()["best_expert"] == "b"
    with pytest.raises(InputError, match=r"advice\.a"):
        predictor.predict(2, {"a": bad})


def test_a_refused_question_does_not_decide_the_kind_of_advice():
    predictor = Predictor(quantiles=LEVELS)
    with pytest.raises(InputError):
        predictor.predict(1, {"a": {"cat": 1}})
    assert predictor.predict(1, {"a": 4}) == 4
    with pytest.raises(InputError, match="quantile_advice"):
        predictor.predict(2, {"a": normal(0, 1)})
    with pytest.raises(InputError, match="force"):
        predictor.configure(quantile_advice=True)


def test_a_repeat_with_other_quantiles_or_another_series_is_refused():
    predictor = Predictor(quantiles=LEVELS)
    first = predictor.answer(1, {"a": normal(0, 1)}, series="x")
    assert predictor.answer(1, {"a": normal(0, 1)}, series="x") == first
    for advice, series in ((normal(0, 2), "x"), (normal(0, 1), "y")):
        with pytest.raises(InputError, match="first answer stands"):
            predictor.answer(1, {"a": advice}, series=series)


def test_a_pending_question_is_scored_at_the_levels_that_it_was_asked_with():
    predictor = Predictor(quantiles=LEVELS)
    first = predictor.answer(1, {"a": normal(0, 1), "b": normal(1, 2)})
    predictor.configure(quantiles=[0.25, 0.75])
    predictor.learn(1, 3.0)
    assert predictor.record()["loss"] == pytest.approx(pinball(first["quantiles"], 3.0))
    assert predictor.record()["coverage"] == {}


def test_an_expert_in_shadow_is_scored_and_has_no_say():
    predictor, advice = Predictor(quantiles=LEVELS, shadow=["a"]), {"a": normal(9, 1), "b": normal(0, 1)}
    assert predictor.answer(1, advice) == Predictor(quantiles=LEVELS).answer(1, {"b": advice["b"]})
    predictor.learn(1, 2.0)
    assert predictor.record()["shadow"]["a"]["loss"] == pytest.approx(pinball(advice["a"], 2.0))


@pytest.mark.parametrize(
    "settings",
    [{"task": "classes"}, {"loss": "log"}, {"learner": "particle"}, {"quantiles": [5, 95]}, {"quantiles": []}],
)
def test_settings_that_can_have_no_quantiles_are_refused(settings):
    with pytest.raises(InputError, match="quantiles"):
        Predictor(**{"quantiles": LEVELS} | settings)
