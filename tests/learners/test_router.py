"""Choices of which only the chosen loss is seen."""

import random

import numpy as np
import pytest

from hedgerow import InputError, Predictor


def router(arms, learner="auto", **settings):
    return Predictor(learner, task="choice", prior=dict.fromkeys(arms, 1), **settings)


def play(predictor, rounds, loss, features=lambda: None, start=0, delay=0):
    """``loss(arm, features)`` gives the outcome. Returns each round's arm and loss."""
    played = []
    for now in range(rounds + delay):
        if now < rounds:
            arm = predictor.predict(start + now, features=(given := features()))
            played.append((arm, loss(arm, given)))
        if now >= delay:
            predictor.learn(start + now - delay, loss=played[now - delay][1])
    return played


def bernoulli(means, seed=0):
    rng = random.Random(seed)
    return lambda arm, _: float(rng.random() < means[arm])


def share(played, arm):
    return np.mean([chosen == arm for chosen, _ in played])


def mean_loss(played):
    return np.mean([loss for _, loss in played])


MEANS = {"a": 0.2, "b": 0.4, "c": 0.5, "d": 0.6, "e": 0.8}


def test_regret_is_near_that_of_thompson_sampling():
    ours = peer = 0.0
    means, rng = np.array(list(MEANS.values())), np.random.default_rng(0)
    for seed in range(6):
        ours += sum(MEANS[arm] - 0.2 for arm, _ in play(router(MEANS, seed=seed), 2000, bernoulli(MEANS, seed)))
        counts = np.ones((2, 5))
        for _ in range(2000):
            arm = rng.beta(*counts).argmin()
            counts[int(rng.random() >= means[arm]), arm] += 1
            peer += means[arm] - 0.2
    assert ours < 1.5 * peer


@pytest.mark.parametrize("learner", ["auto", "exp3"])
def test_neither_offset_nor_scale_nor_sign_changes_a_choice(learner):
    def choices(outcome):
        predictor, lose, made = router(MEANS, learner), bernoulli(MEANS), []
        for id in range(600):
            made.append(predictor.predict(id))
            predictor.learn(id, **outcome(1 - lose(made[-1], None)))
        return made

    plain = choices(lambda won: {"loss": 1 - won})
    assert plain.count("a") > 300
    for outcome in (
        lambda won: {"loss": 10 - won},
        lambda won: {"reward": won},
        lambda won: {"reward": 1024 * won - 1e6},
    ):
        assert choices(outcome) == plain


@pytest.mark.parametrize("seed", range(4))
def test_an_arm_that_always_failed_leads_soon_after_it_recovers(seed):
    predictor = router(MEANS, seed=seed)
    assert share(play(predictor, 5000, bernoulli(MEANS | {"e": 1.0}, seed)), "e") < 0.01
    assert share(play(predictor, 1500, bernoulli(MEANS | {"e": 0.05}, seed), start=5000)[-100:], "e") > 0.5
    assert share(play(predictor, 300, bernoulli(MEANS | {"e": 1.0}, seed), start=7000)[-100:], "e") < 0.1


def test_a_recovery_is_noticed_among_noisy_losses_and_features():
    rng, predictor = random.Random(4), router("abc")

    def run(rounds, down, start):
        means = {"a": 0.3, "b": 0.5, "c": 2.0 if down else 0.1}
        return play(predictor, rounds, lambda arm, _: rng.gauss(means[arm], 0.1), lambda: {"x": rng.random()}, start)

    assert share(run(5000, True, 0), "c") < 0.01
    assert share(run(1500, False, 5000)[-100:], "c") > 0.5


def test_the_published_chances_are_those_of_the_draws():
    predictor = router("abc")
    play(predictor, 12, bernoulli(dict.fromkeys("abc", 0.5)))
    answers = [predictor.answer(f"q{id}") for id in range(4000)]
    assert sum(answers[0]["probabilities"].values()) == pytest.approx(1)
    for arm, chance in answers[0]["probabilities"].items():
        assert chance > 0
        assert np.mean([it["prediction"] == arm for it in answers]) == pytest.approx(
            chance, abs=4 * (chance / 4000) ** 0.5
        )


@pytest.mark.parametrize("delay", [0, 200])
def test_numbers_of_any_scale_and_text_choose_the_arm(delay):
    rng = random.Random(1)

    def features():
        return {"bytes": rng.lognormvariate(15, 2), "language": rng.choice(["en", "fr", "de"]), "noise": rng.random()}

    def loss(arm, given):
        right = "french" if given["language"] == "fr" else "large" if given["bytes"] > 3.3e6 else "small"
        return 500 + 40 * (arm != right) + rng.gauss(0, 10)

    played = play(predictor := router(["small", "large", "french"]), 3000, loss, features, delay=delay)
    assert mean_loss(played[-1000:]) < 504
    record = predictor.record()
    assert record["bound"] is None
    assert record["loss"] == pytest.approx(3000 * mean_loss(played))
    assert list(record["weights"].values()) == pytest.approx([1 / 3] * 3, abs=0.1)


def test_thousands_of_sparse_features_are_learned_in_a_state_that_does_not_grow():
    rng, predictor = random.Random(2), router("ab")

    def features():
        return {f"topic {rng.randrange(200)}": 1} | {f"word {rng.randrange(5000)}": 1 for _ in range(8)}

    def loss(arm, given):
        return float("ab"[int(next(iter(given))[6:]) % 2] != arm)

    play(predictor, 10, loss, features)
    size = predictor._model.nbytes
    assert mean_loss(play(predictor, 5000, loss, features, start=10)[-1000:]) < 0.2
    assert predictor._model.nbytes == size


def test_what_was_learned_without_features_is_kept_when_they_begin():
    play(predictor := router(MEANS), 1000, bernoulli(MEANS))
    before = predictor.answer("before")["probabilities"]["a"]
    assert predictor.answer("after", features={"hour": 3})["probabilities"]["a"] == pytest.approx(before, abs=0.02)


def test_arms_come_and_go_and_a_poor_newcomer_gets_little_traffic_while_labels_are_slow():
    predictor, lose, played = Predictor(task="choice"), bernoulli(MEANS), []
    for now in range(4000):
        arms = "bc" if now < 1500 else "bce" if now < 2500 else "ac"
        played.append((arm := predictor.predict(now, dict.fromkeys(arms, 1)), lose(arm, None)))
        assert arm in arms
        if now >= 300:
            predictor.learn(now - 300, loss=played[now - 300][1])
        if now == 2600:
            predictor.retire("b", "e")
    assert share(played[1500:2500], "e") < 0.06
    assert share(played[-200:], "a") > 0.8
    assert list(predictor.record()["weights"]) == ["c", "a"]


@pytest.mark.parametrize("when", [0, 300])
def test_one_wild_loss_does_not_spoil_the_rest(when):
    predictor, lose = router(MEANS), bernoulli(MEANS)
    play(predictor, when, lose)
    play(predictor, 1, lambda *_: 1e12, start=when)
    assert share(play(predictor, 3000, lose, start=when + 1)[-1000:], "a") > 0.85


def test_weights_count_in_learning():
    """Arm b wins on four requests in five, and loses the fifth, which matters twenty times as much."""
    predictor = router("ab")
    for id in range(3000):
        arm = predictor.predict(id, weight=0.05 if id % 5 else 1.0)
        predictor.learn(id, loss=float((arm == "b") == (id % 5 == 0)))
    assert predictor.record()["weights"]["a"] > 0.8


@pytest.mark.parametrize("learner", ["auto", "exp3"])
def test_a_log_whose_policy_saw_more_than_the_features_is_learned_without_bias(learner):
    """The policy gave arm a the hard requests, so that it looks the worse in the log."""
    rng, predictor = random.Random(3), router("ab", learner)
    for id in range(6000):
        is_hard = rng.random() < 0.5
        chance = 0.9 if is_hard else 0.1
        action = "a" if rng.random() < chance else "b"
        predictor.predict(id)
        loss = is_hard + 0.2 * (action == "b")
        predictor.learn(id, loss=loss, action=action, propensity=chance if action == "a" else 1 - chance)
    record = predictor.record()
    assert record["weights"]["a"] > 0.9
    assert [total / 6000 for total in record["expert_losses"].values()] == pytest.approx([0.5, 0.7], abs=0.08)


def test_a_logged_label_that_cannot_be_learned_is_refused_and_its_question_waits():
    predictor = router("ab")
    chosen = predictor.predict(1)
    for given, detail in [
        ({"action": "b" if chosen == "a" else "a"}, "propensity"),
        ({"action": "c", "propensity": 0.5}, "action"),
        ({"propensity": 0.5}, "propensity"),
        ({"action": "a", "propensity": 0}, "propensity"),
        ({"action": "a", "propensity": 1.5}, "propensity"),
        ({"reward": 1}, "exactly one"),
    ]:
        with pytest.raises(InputError, match=detail):
            predictor.learn(1, loss=1, **given)
    predictor.learn(1, loss=1, action=chosen)
    assert predictor.record()["rounds"] == 1
