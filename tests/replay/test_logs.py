"""Choices that a file has logged, and columns of context."""

import random

import numpy as np
import pytest

from hedgerow.replay.off_policy import Values
from tests.support.replaying import read_lines, replay, run, write

TRUTH, POLICY = {"good": 0.1, "fair": 0.5, "poor": 0.9}, {"good": 0.1, "fair": 0.2, "poor": 0.7}
CHOICE = "--set", "task=choice"


def log(rounds=3000):
    rng = random.Random(4)
    for _ in range(rounds):
        (action,) = rng.choices(list(POLICY), list(POLICY.values()))
        yield action, POLICY[action], float(rng.random() < TRUTH[action])


def as_events(rows, **more):
    events = []
    for id, (action, propensity, loss) in enumerate(rows):
        events.append({"tenant": "t", "id": id, "advice": dict.fromkeys(TRUTH, 1)})
        events.append({"tenant": "t", "id": id, "loss": loss, "action": action, "propensity": propensity} | more)
    return events


def test_a_reward_is_a_label(tmp_path):
    settings = {"task": "choice", "learner": "exp3", "prior": {"x": 1, "y": 1}}
    events = [{"action": "configure", "settings": settings}, {"id": 1}, {"id": 1, "reward": 2}]
    record = replay(write(tmp_path / "a.jsonl", [{"tenant": "t"} | it for it in events])).record
    assert (record["rounds"], record["loss"], record["duplicates"]) == (1, -2, 0)


@pytest.mark.parametrize("learner", ["auto", "exp3"])
def test_a_log_gives_each_true_value_within_its_interval(tmp_path, learner):
    path, out = write(tmp_path / "a.jsonl", as_events(log())), tmp_path / "out.jsonl"
    record = replay(path, *CHOICE, "--learner", learner, "--predictions", out).record
    assert record["best_expert"] == "good"
    for arm, found in record["estimates"]["arms"].items():
        assert found["low"] < TRUTH[arm] < found["high"] < found["low"] + 0.1
        assert found["effective_samples"] == pytest.approx(3000 * POLICY[arm], rel=0.15)
        assert found["support"] == 1
    truth = np.mean([sum(TRUTH[arm] * p for arm, p in it["probabilities"].items()) for it in read_lines(out)])
    assert record["estimates"]["learner"]["low"] < truth < record["estimates"]["learner"]["high"] < 0.25


def test_a_table_gives_what_its_events_give_however_late_or_often_the_labels_come(tmp_path):
    rows = list(log(300))
    events = as_events(rows)
    expected = replay(write(tmp_path / "a.jsonl", events), *CHOICE).record["estimates"]["arms"]
    table = write(tmp_path / "a.csv", [["arm", "propensity", "loss"], *rows])
    assert replay(table, *CHOICE, "--column", "action=arm", "--delay", 20).record["estimates"]["arms"] == expected
    assert replay(write(tmp_path / "b.jsonl", events + events[:99]), *CHOICE).record["estimates"]["arms"] == expected
    assert "always good" in run("replay", table, *CHOICE, "--column", "action=arm").out


def test_actions_that_look_alike_are_pointed_out(tmp_path):
    table = write(tmp_path / "a.csv", [["action", "propensity", "loss"], ["big", 0.5, 1], ["Big", 0.5, 0]])
    assert "'Big'" in replay(table, *CHOICE).err


def test_rewards_are_estimated_as_rewards_with_their_weights_and_last_revision(tmp_path):
    events = []
    for id in range(200):
        events.append({"tenant": "t", "id": id, "advice": {"a": 1}, "weight": 3 if id % 2 else 1})
        for revision, reward in enumerate([0, 10 * (id % 2)]):
            events.append(
                {"tenant": "t", "id": id, "reward": reward, "action": "a", "propensity": 1, "revision": revision}
            )
    found = replay(write(tmp_path / "a.jsonl", events), *CHOICE, "--set", "label_hold=1h").record["estimates"]
    assert (found["measure"], found["arms"]["a"]["value"]) == ("reward", pytest.approx(7.5))


@pytest.mark.parametrize("lacking", [{"propensity": None}, {"propensity": None, "action": None}])
def test_without_propensities_replay_says_that_it_cannot_estimate(tmp_path, lacking):
    done = replay(write(tmp_path / "a.jsonl", as_events(log(50), **lacking)), *CHOICE)
    assert "cannot be estimated" in done.err
    assert "estimates" not in done.out


def test_intervals_hold_rare_losses_under_a_skewed_policy_and_allow_for_untried_arms():
    rng, held, doubted = random.Random(1), 0, 0
    for _ in range(200):
        values = Values()
        for _ in range(300):
            chance = rng.choice([0.02, 0.3])
            action = "a" if rng.random() < chance else "b"
            loss = float(rng.random() < (0.1 if action == "a" else 0.5))
            values.add({"a": 0.5, "c": 0.5}, action, chance if action == "a" else 1 - chance, loss, 1)
        found = values.estimates()
        held += found["arms"]["a"]["low"] <= 0.1 <= found["arms"]["a"]["high"]
        assert found["arms"]["c"]["value"] is None
        assert found["learner"]["high"] > 0.5
        doubted += found["arms"]["a"]["support"] != 1
    assert held >= 180
    assert doubted <= 16  # One log in 20 never takes it at the lower chance, and so looks as if it could not.


def test_an_arm_that_the_log_could_take_in_only_some_rows_gets_an_interval_that_allows_for_the_rest(tmp_path):
    """Each model is right 9 times in 10 where it was used, and `small` would always be wrong elsewhere."""
    rows = [["small" if row % 2 else "large", 1, float(row % 20 < 2)] for row in range(400)]
    done = replay(write(tmp_path / "a.csv", [["action", "propensity", "loss"], *rows]), *CHOICE)
    small = done.record["estimates"]["arms"]["small"]
    assert small["support"] == pytest.approx(0.5)
    assert small["low"] < 0.1 < 0.55 < small["high"]
    assert "in only about 50% of the rows" in done.err


def test_propensities_that_cannot_be_the_chances_are_pointed_out(tmp_path):
    rows = [["ab"[row % 2], 0.1, row % 3] for row in range(400)]
    assert (
        "5 times as often" in replay(write(tmp_path / "a.csv", [["action", "propensity", "loss"], *rows]), *CHOICE).err
    )


def test_a_feature_column_is_context_and_no_expert(tmp_path):
    rng, rows = random.Random(2), [["country", "hour", "a", "b", "label"]]
    for _ in range(600):
        country, truth = rng.choice(["fr", "NA", None]), rng.random()
        errors = (0, rng.gauss(0, 1)) if country == "fr" else (rng.gauss(0, 1), 0)
        rows.append([country, rng.choice([None, 1, 2]), truth + errors[0], truth + errors[1], truth])
    path = write(tmp_path / "a.csv", rows)
    record = replay(path, "--column", "feature=country", "--column", "feature=hour").record
    assert list(record["weights"]) == ["a", "b"]
    assert record["loss"] < 0.3 * replay(path, "--ignore", "hour").record["loss"]
    assert "cannot also be a feature" in replay(path, "--column", "feature=label").err
    assert "only the learner auto" in replay(path, "--column", "feature=hour", "--learner", "hedge").err
