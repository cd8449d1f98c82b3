"""Many series in one tenant."""

import numpy as np
import pytest

from hedgerow import Predictor
from hedgerow.events.config import Limits


def teach(predictor, count, make, seed=0):
    """``make(dice, turn)`` gives advice, a label and keywords. Returns the errors."""
    dice, errors = np.random.default_rng(seed), []
    for turn in range(count):
        advice, truth, more = make(dice, turn)
        errors.append(predictor.predict(turn, advice, **more) - truth)
        predictor.learn(turn, truth)
    return np.array(errors)


def test_a_new_series_starts_with_what_the_panel_learned_on_other_scales():
    def make(dice, turn):
        scale = 10.0 ** (turn % 7)
        return {"good": scale * dice.normal(0, 0.2), "bad": scale * dice.normal(0, 3)}, 0.0, {"series": turn}

    predictor = Predictor()
    teach(predictor, 500, make)
    assert abs(predictor.predict("new", {"good": 0.0, "bad": 1e-3}, series="new")) < 1e-4


@pytest.mark.parametrize("field", ["series", "horizon"])
def test_a_series_or_a_horizon_departs_from_the_panel_as_its_evidence_grows(field):
    def make(dice, turn):
        good, bad = dice.normal(0, 0.3), dice.normal(0, 3)
        advice = {"a": bad, "b": good} if turn % 5 == 0 else {"a": good, "b": bad}
        return advice, dice.normal(0, 0.3), {field: turn % 5}

    errors = abs(teach(Predictor(), 2000, make))
    assert errors[-500::5].mean() < 0.55 and errors[-499::5].mean() < 0.45  # The plain mean has 1.23, the best 0.34.


def test_a_series_own_errors_correct_it_and_no_other():
    drifts = np.zeros(4)

    def make(dice, turn):
        drifts[turn % 4] = 0.95 * drifts[turn % 4] + dice.normal(0, 0.3)
        return {"low": -5.0, "high": 5.0}, float(drifts[turn % 4]), {"series": turn % 4}

    predictor, moved = Predictor(), []
    teach(predictor, 3000, make)
    for truth in (-2.0, 2.0):
        copy, advice = Predictor.load(predictor.save()), {"low": -5.0, "high": 5.0}
        copy.predict("q", advice, series=0)
        copy.learn("q", truth)
        moved.append([copy.predict(series, advice, series=series) for series in (0, 1, "new")])
    own, other, new = np.diff(moved, axis=0)[0]
    assert own > 1 and max(abs(other), abs(new)) < own / 5  # The shared weights move a little.


@pytest.mark.parametrize("loss", ["square", "absolute", "pinball", "log", "zero-one"])
@pytest.mark.parametrize("size", [1.0, 1e-300, 1e45])
def test_the_regret_is_within_the_bound(loss, size):
    predictor, dice, regrets, waiting = Predictor(loss=loss, quantile=0.8), np.random.default_rng(3), np.zeros(3), []
    lose = {
        "square": lambda said, truth: (said - truth) ** 2,
        "pinball": lambda said, truth: np.maximum(0.8 * (truth - said), 0.2 * (said - truth)),
        "log": lambda said, truth: -np.log(said if truth else 1 - said),
    }.get(loss, lambda said, truth: abs(said - truth))
    for turn in range(400):
        scale = 1.0 if loss in ("log", "zero-one") else size * 10.0 ** (turn % 3)
        values, weight = scale * dice.uniform(0.01, 0.99, 3), float(dice.choice([0, 1, 5]))
        values = values.round() if loss == "zero-one" else values
        answer = predictor.answer(turn, dict(enumerate(values)), series=turn % 3, horizon=turn % 2, weight=weight)
        truth = scale * float(values[turn // 150] > scale / 2)
        regrets += weight * (lose(answer.get("probability", answer["prediction"]), truth) - lose(values, truth))
        waiting.append((turn, truth))
        while len(waiting) > (turn < 399) * turn % 5:
            predictor.learn(*waiting.pop())
    record = predictor.record()
    assert record["regret"] == pytest.approx(regrets.max(), rel=1e-9, abs=0) and regrets.max() <= record["bound"]


def test_under_the_square_loss_it_aims_at_the_mean_of_skewed_labels():
    def make(dice, turn):
        return {"mean": 2.0, "median": 0.0, "high": 6.0}, 10.0 * (dice.random() < 0.2), {"series": turn % 10}

    errors = teach(Predictor(), 4000, make)[2000:]
    assert abs(errors.mean()) < 0.5 and np.mean(errors**2) < 17.5  # The mean has 16, the median 20.


@pytest.mark.parametrize("experts", [2, 5])
def test_a_glitch_is_drawn_in(experts):
    def make(dice, turn):
        return dict(enumerate(100 + dice.normal(size=experts))), 100 + dice.normal(), {"series": turn % 3}

    predictor = Predictor()
    teach(predictor, 300, make)
    assert abs(predictor.predict("q", dict.fromkeys(range(experts), 100.0) | {0: 1e9}, series=1) - 100) < 3


def test_experts_that_are_known_to_dissent_rightly_are_no_glitch():
    def make(dice, turn):
        truth = 100 - 50.0 * (turn % 100 == 99)  # Half of the experts miss each holiday.
        advice = dict(zip("abcd", dice.normal([truth, truth, 100, 100], 0.1), strict=True))
        return advice, truth + dice.normal(0, 0.1), {"series": "load"}

    assert abs(teach(Predictor(), 1000, make)[199::100]).max() < 30  # The plain mean has 25.


@pytest.mark.parametrize("loss", ["log", "square"])
def test_a_newcomer_has_little_say_until_labels_support_it(loss):
    dice, predictor = np.random.default_rng(5), Predictor(loss=loss, panel=True)
    chances = np.minimum(dice.lognormal(-4, 1, 3100), 0.09)
    advice = np.c_[chances * dice.lognormal(0, 0.3, 3100), chances * dice.lognormal(0, 0.8, 3100), 10 * chances]
    predictor.run(advice[:3000, :2].clip(0, 1), dice.random(3000) < chances[:3000], ["a", "b"])
    usual, with_loud = (
        [
            predictor.predict(f"{names} {at}", dict(zip(names, row, strict=False)))
            for at, row in enumerate(advice[3000:])
        ]
        for names in (["a", "b"], ["a", "b", "loud"])
    )
    assert np.mean(with_loud) == pytest.approx(np.mean(usual), rel=0.02)
    assert predictor.record()["on_trial"] == ["loud"]


def test_a_newcomer_to_a_few_experts_quantiles_is_on_trial_too():
    def make(dice, turn):
        middles = {name: dice.normal(100, 5) for name in "ab"}
        return {name: {"0.1": it - 9, "0.5": it, "0.9": it + 9} for name, it in middles.items()}, 100.0, {}

    predictor = Predictor(quantiles=[0.1, 0.5, 0.9])
    teach(predictor, 200, make)
    advice, high = make(np.random.default_rng(1), 0)[0], {"0.1": 130, "0.5": 140, "0.9": 150}
    assert predictor.predict("with", advice | {"high": high}) == pytest.approx(predictor.predict("no", advice), abs=0.1)


@pytest.mark.parametrize("others", [1, 3, 8])
def test_a_far_better_newcomer_wins_within_200_labels(others):
    dice, predictor = np.random.default_rng(others), Predictor(panel=True)
    labels = dice.normal(0, 3, 4200)
    advice = labels[:, None] + dice.normal(size=(4200, others + 1)) * [0.1, *[1] * others]
    advice[:4000, 0] = np.nan
    errors = predictor.run(advice, labels) - labels
    assert predictor.record()["weights"]["0"] > 0.8 and np.mean(errors[-50:] ** 2) < 2 * 0.1**2


def test_sparse_demand_is_not_underforecast():
    rates = np.random.default_rng(6).lognormal(-1.5, 1, 50)

    def make(dice, turn):
        rate = rates[turn % 50]
        advice = {"fair": rate * dice.lognormal(0, 0.3), "noisy": rate * dice.lognormal(0, 0.7), "low": 0.4 * rate}
        return advice | {"zero": 0.0}, float(dice.poisson(rate)), {"series": turn % 50}

    assert abs(teach(Predictor(), 5000, make)[2500:].mean()) < 0.12 * rates.mean()


def test_series_past_the_memory_limit_are_answered_with_the_panels_knowledge():
    def make(dice, turn):
        return {"good": dice.normal(0, 0.2), "bad": dice.normal(0, 3)}, 0.0, {"series": turn}

    limits = Limits(state_bytes=20_000)
    predictor = Predictor(limits=limits)
    assert abs(teach(predictor, 600, make)[300:]).mean() < 0.4
    predictor.predict("wider", dict.fromkeys("abcdefgh", 1.0), series=599)  # More experts must not pass the limit.
    assert Predictor.load(predictor.save(), limits=limits).record() == predictor.record()


def test_with_panel_off_the_series_is_only_copied():
    def make(dice, turn, named=True):
        return {"a": dice.normal(), "b": dice.normal()}, dice.normal(), {"series": turn % 2} if named else {}

    assert (teach(Predictor(panel=False), 50, make) == teach(Predictor(), 50, lambda *it: make(*it, False))).all()


def test_features_beside_a_series_are_reported_as_unused():
    predictor = Predictor()
    predictor.predict(1, {"a": 1.0}, series="x", features={"rain": 1})
    assert [finding["code"] for finding in predictor.record()["health"]] == ["unknown_fields"]


def test_a_panel_of_one_series_soon_takes_out_errors_that_persist():
    dice = np.random.default_rng(4)
    advice, labels = np.array([-5.0, 0.0, 6.0]) + dice.normal(0, 0.05, (600, 3)), 3 * np.sin(np.arange(600) / 20)
    assert np.mean((Predictor(panel=True).run(advice, labels) - labels) ** 2) < 0.02 * labels.var()
