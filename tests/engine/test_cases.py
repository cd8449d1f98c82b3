"""Awkward streams, each with its right result."""

import base64
import json
import math
import random

import pytest

from hedgerow.events.inputs import Kind
from hedgerow.events.outputs import Prediction, Regret, Rejection
from tests.support.driving import DAY, HOUR, START, Driver, label, question


@pytest.fixture
def driver():
    return Driver()


def test_each_label_is_scored_on_its_own_question(driver):
    driver.send(question(1, {"a": 0, "b": 4}), question(2, {"a": 10, "b": 0}), label(2, 10), label(1, 1))
    assert driver.record()["expert_losses"] == {"a": 1, "b": 109}
    assert driver.record()["loss"] == pytest.approx((2 - 1) ** 2 + (5 - 10) ** 2)


def test_a_label_before_its_question_waits_and_is_not_seen(driver):
    assert driver.send(label(1))[0][0] == "waiting"
    assert driver.counts("rounds", "early_labels") == (0, 1)
    driver.restart()
    driver.send(question(1))
    assert driver.predictions == [{"tenant": "acme", "id": "1", "prediction": 0.5, "rounds": 0}]
    assert driver.counts("rounds", "early_labels", "pending") == (1, 0, 0)


@pytest.mark.parametrize("ahead", [question, label])
def test_a_backlog_with_one_topic_read_far_ahead_loses_nothing(driver, ahead):
    times = [START + i * HOUR for i in range(100)]
    for make in (ahead, label if ahead is question else question):
        driver.send(*map(make, range(100)), times=times, now=START)
    driver.wait(200 * HOUR)
    assert driver.counts("rounds", "expired", "orphaned") == (100, 0, 0)


@pytest.mark.parametrize("silence", [DAY + 1, 3 * DAY])
def test_a_label_after_the_timeout_is_an_orphan(driver, silence):
    driver.send(question(1))
    driver.wait(silence)
    driver.send(label(1))
    driver.wait(DAY + 1)
    assert driver.counts("expired", "rounds", "orphaned", "pending", "early_labels") == (1, 0, 1, 0, 0)
    (orphan,) = driver.rejected
    assert (orphan["reason"], orphan["offset"], orphan["id"]) == ("orphan", 1, "1")
    assert json.loads(base64.b64decode(orphan["original"])) == label(1)


def test_a_label_at_the_timeout_is_in_time(driver):
    driver.send(question(1))
    driver.wait(DAY)
    driver.send(label(1))
    assert driver.counts("expired", "rounds") == (0, 1)


def test_questions_expire_after_a_restart_with_no_traffic_and_free_their_storage(driver):
    driver.send(*map(question, range(100)))
    driver.restart()
    driver.wait(DAY + 1)
    assert (driver.regret["acme"]["expired"], driver.regret["acme"]["pending"]) == (100, 0)
    driver.wait(HOUR + 1)
    assert not [key for key in driver.store.entries if key[:1] in b"plou"]


def test_repeats_count_once_and_the_first_label_wins(driver):
    replies = driver.send(question(1), question(1, {"b": 1, "a": 0, "c": None}), label(1), label(1, 1.0), label(1, 0))
    assert [status for status, _ in replies] == ["answered", "duplicate", "applied", "duplicate", "rejected"]
    assert replies[0][1] == replies[1][1] == driver.send(question(1))[0][1]
    assert (len(driver.predictions), driver.reasons) == (1, ["conflicting_label"])
    assert driver.counts("rounds", "duplicates") == (1, 3)


def test_an_id_is_new_again_after_the_dedupe_window(driver):
    driver.send(question(1), label(1))
    driver.wait(HOUR)
    assert driver.send(question(1))[0][0] == "duplicate"
    driver.wait(1)
    assert driver.send(question(1))[0][0] == "answered"


def test_a_conflicting_question_brings_in_no_expert(driver):
    driver.send(question(1), question(1, {"a": 0, "c": 1}), question(2), label(2))
    assert list(driver.record()["weights"]) == ["a", "b"]


def test_tenants_stay_apart_and_an_id_has_two_spellings(driver):
    driver.send(question(7), question(7, tenant="other"), question("7"), label("7"))
    assert driver.counts("rounds", "duplicates", "pending") == (1, 1, 0)
    assert driver.counts("rounds", "duplicates", "pending", tenant="other") == (0, 0, 1)


def test_a_wild_label_leaves_the_weights_finite(driver):
    driver.send(question(0), label(0, 1e6))
    for i in range(1, 50):
        driver.send(question(i), label(i, 0.25))
    weights = driver.record()["weights"].values()
    assert all(map(math.isfinite, weights)) and sum(weights) == pytest.approx(1)


@pytest.mark.parametrize("bad", ["NaN", "Infinity", "-Infinity", "1e308", "1e999", '"high"', "null", "[1]"])
def test_an_impossible_label_is_rejected_and_the_next_is_learned(driver, bad):
    driver.send(question(1), (Kind.LABEL, b'{"tenant":"acme","id":1,"label":%s}' % bad.encode()), label(1))
    assert len(driver.rejected) == 1 and driver.counts("rounds") == (1,)


def test_the_scale_of_the_values_does_not_matter():
    def relative_loss(scale, offset):
        driver, dice = Driver(), random.Random(1)
        for i in range(300):
            truth = dice.random()
            advice = {
                name: (truth + dice.gauss(0, noise)) * scale + offset
                for name, noise in {"a": 0.1, "b": 0.3, "c": 1}.items()
            }
            driver.send(question(i, advice), label(i, truth * scale + offset))
        return driver.record()["loss"] / driver.record()["best_loss"]

    usual = relative_loss(1, 0)
    assert usual < 1.3
    assert [relative_loss(1e-6, 0), relative_loss(7e4, 0)] == pytest.approx([usual, usual], rel=0.005)
    assert relative_loss(1000, 7e4) == pytest.approx(usual, rel=0.05)


@pytest.mark.parametrize(("advice", "truth"), [({"a": 0.1, "b": 0.1, "c": 0.1}, 0.1), ({"only": 0.3}, 1)])
def test_no_regret_when_all_are_right_or_there_is_one_expert(driver, advice, truth):
    for i in range(20):
        driver.send(question(i, advice), label(i, truth))
    assert driver.record()["regret"] == 0 <= driver.record()["bound"]


def test_the_first_answer_is_the_mean_under_the_prior():
    driver = Driver(defaults={"prior": {"a": 30, "b": 10}})
    assert driver.send(question(1, {"a": 1, "b": 5}))[0][1]["prediction"] == pytest.approx(2)


def test_experts_join_and_sleep(driver):
    for i, names in enumerate(["ab", "abc", "b", "", "ab"]):
        driver.send(question(i, dict.fromkeys(names, 0.0)))
        driver.send(*[label(i)] * bool(names))
    driver.send(question("null", {"a": None, "b": 0, "c": None}), label("null"))
    assert driver.record()["expert_losses"] == {"a": 3, "b": 5, "c": 1}
    assert driver.reasons == ["invalid"] and "at least one expert" in driver.rejected[0]["detail"]


def test_the_order_of_keys_changes_nothing():
    def run(shuffle):
        driver, dice = Driver(), random.Random(2)
        for i in range(30):
            advice = [(name, dice.random()) for name in "abcde"]
            driver.send(question(i, dict(shuffle(advice))), label(i, dice.random()))
        return driver.predictions, driver.record()

    assert run(list) == run(lambda advice: random.sample(advice, len(advice)))


def test_bad_records_are_rejected_alone(driver):
    driver.send(question(1, {"a": "0.5"}), (Kind.QUESTION, None), (Kind.QUESTION, b'{"tenant":"\xff"}'), question(2))
    assert driver.reasons == ["invalid", "malformed", "malformed"]
    assert [rejection["offset"] for rejection in driver.rejected] == [0, 1, 2]
    assert "advice.a" in driver.rejected[0]["detail"]
    assert [prediction["id"] for prediction in driver.predictions] == ["2"]


def test_a_bad_record_changes_nothing_but_the_health_of_a_tenant_that_exists(driver):
    driver.send(question(1), label(1))
    before = driver.record(), driver.engine.export("acme")
    driver.send(question(2, {"new": 1e60}), question(2, {}, tenant="new"), label(1, "text", tenant="newer"))
    assert len(driver.rejected) == 3 and driver.engine.tenants() == ["acme"] and driver.engine.tenant_count == 1
    assert (driver.record() | {"health": []}, driver.engine.export("acme")) == before
    assert [finding["code"] for finding in driver.record()["health"]] == ["rejections"]


def test_a_wrong_clock_expires_no_other_question(driver):
    driver.send(question(1))
    driver.send(question(2), question(3), times=[START + 2 * DAY, START // 1000], now=START + 1)
    driver.send(label(1), label(2))
    assert driver.counts("rounds") == (2,)


@pytest.mark.parametrize("name", ["<script>", "=1+1", "a/b", 'a"b', "租户", "a\0b\n"])
def test_names_stay_text(driver, name):
    driver.send(question(name, {name: 1}, tenant=name), label(name, tenant=name))
    driver.restart()
    assert driver.engine.tenants() == [name] and driver.record(name)["weights"] == {name: 1}
    assert (driver.predictions[0]["tenant"], driver.predictions[0]["id"]) == (name, name)


def test_the_last_change_is_published_after_a_restart(driver):
    driver.send(question(1), label(1), publish=False)
    assert not driver.regret
    driver.restart()
    driver.send()
    assert driver.regret["acme"]["rounds"] == 1
    driver.restart()
    driver.send()
    assert not driver.result.regret and not driver.result.changes


def test_outputs_are_what_their_models_say(driver):
    driver.send(question(1), label(1), label(1, 0))
    for model, event in [(Prediction, driver.predictions[0]), (Regret, driver.regret["acme"])]:
        assert model.model_validate(event).model_dump(exclude_unset=True) == event
    assert set(Regret.model_fields) - set(driver.regret["acme"]) == {
        *("mistakes", "estimated", "truncated", "total_weight", "coverage"),
        *("on_trial", "shadow", "absent_experts", "unusable_advice", "expert_rounds", "expert_regrets"),
    }
    assert Rejection.model_validate(driver.rejected[0]).model_dump() == driver.rejected[0]


def test_an_id_can_be_looked_up(driver):
    driver.send(question(1), question(2), label(2), label(3))
    driver.restart()
    found = [driver.engine.question("acme", id) for id in "1234"]
    assert [each and each["state"] for each in found] == ["pending", "labelled", "early_label", None]
    assert found[1]["prediction"] == 0.5 and found[0]["until"] == START + DAY
