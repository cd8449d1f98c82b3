"""Advice that comes in several records."""

import pytest

from hedgerow.engine.join.runner import Runner
from hedgerow.engine.pipeline import Pipeline
from tests.support.driving import SECOND, START, Driver, control, label, question

A, B, C = question(1, {"a": 0}), question(1, {"b": 3}), question(1, {"c": 6})


@pytest.fixture
def driver():
    return Driver(defaults={"experts": ["a", "b", "c"], "advice_wait": "2s"})


def outcomes(replies):
    return [body.get("reason", status) for status, body in replies]


def test_without_the_setting_other_advice_is_a_conflict_that_carries_the_first_prediction():
    driver = Driver()
    replies = driver.send(B, A, C)
    assert outcomes(replies) == ["answered", "conflicting_question", "conflicting_question"]
    assert replies[1][1]["prediction"] == 3 and "experts" in replies[1][1]["detail"]
    assert list(driver.record()["weights"]) == ["b"] and len(driver.predictions) == 1


def test_records_are_merged_until_all_have_spoken(driver):
    assert outcomes(driver.send(A, B | {"weight": 2, "meta": "m"}, A, label(1, 3))) == [
        *("waiting", "waiting", "duplicate", "waiting")
    ]
    assert driver.engine.question("acme", "1") == {
        "tenant": "acme",
        "id": "1",
        "state": "gathering",
        "time": START,
        "until": START + 2 * SECOND,
    }
    assert driver.counts("gathering", "questions") == (1, 0)
    driver.restart()
    replies = driver.send(C, A, B, C, question(1, {"a": 0, "b": 3, "c": 6}), question(1, {"a": 1}))
    assert outcomes(replies) == ["answered", *["duplicate"] * 4, "conflicting_question"]
    assert driver.predictions == [{"tenant": "acme", "id": "1", "prediction": 3, "rounds": 0, "meta": "m"}]
    assert driver.counts("gathering", "questions", "expert_losses") == (0, 1, {"a": 18, "b": 0, "c": 18})


def test_the_wait_ends_with_the_advice_so_far(driver):
    driver.send(A, B)
    assert driver.engine.next_answer == START + 2 * SECOND + 1
    driver.restart()
    driver.wait(2 * SECOND)
    assert not driver.predictions
    driver.wait(1)
    assert [prediction["prediction"] for prediction in driver.predictions] == [1.5]
    assert outcomes(driver.send(C)) == ["conflicting_question"] and "advice_wait" in driver.rejected[0]["detail"]


def test_an_expert_may_say_that_it_has_no_advice(driver):
    assert outcomes(driver.send(A, B, question(1, {"c": None})))[-1] == "answered"


def test_a_bad_record_spoils_no_other(driver):
    replies = driver.send(A, question(1, {"a": 9}), question(1, {"": 1}), question(1, {"b": "text"}), C)
    assert outcomes(replies) == ["waiting", "conflicting_question", "invalid", "waiting", "answered"]
    assert replies[-1][1]["prediction"] == 3 and "'b'" in driver.health()["bad_advice"].replace('"', "'")


def test_classes_are_merged_too():
    driver = Driver(defaults={"task": "classes", "experts": ["a", "b"]})
    driver.send(question(1, {"a": "cat"}), question(1, {"b": {"cat": 0.5, "dog": 0.5}}))
    assert driver.predictions[0]["probabilities"] == {"cat": 0.75, "dog": 0.25}


def test_nothing_waits_for_an_expert_that_has_retired(driver):
    driver.send(A, B, C, control("retire", experts=["c"]))
    assert driver.engine.settings("acme")["experts"] == ["a", "b"]
    assert outcomes(driver.send(question(2, {"a": 0}), question(2, {"b": 1}))) == ["waiting", "answered"]


def test_a_retry_is_known_when_it_was_deferred_behind_its_merged_question(driver, monkeypatch):
    driver.options["take_turns"], begin_run, runs = True, Runner.begin_run, []
    driver.restart()
    driver.engine.warm_up()

    def with_no_time_left_at_first(runner, turn):
        begin_run(runner, turn)
        runner.tally["spent"] = 0 if runs else 9 * turn
        runs.append(turn)

    monkeypatch.setattr(Runner, "begin_run", with_no_time_left_at_first)
    assert outcomes(driver.send(A, B, C, A)) == ["waiting", "waiting", "answered", "duplicate"] and len(runs) > 1


def test_a_merged_question_that_is_deferred_still_names_its_unknown_fields(monkeypatch):
    driver, flush = Driver(defaults={"experts": ["a", "b"]}, take_turns=True), Pipeline.flush
    driver.engine.warm_up()
    driver.send(A)

    def flush_with_no_time_left(pipeline, end):
        pipeline._partition.runner.tally["spent"] = 2**60
        return flush(pipeline, end)

    with monkeypatch.context() as patch:
        patch.setattr(Pipeline, "flush", flush_with_no_time_left)
        driver.step(B | {"note": 1})
    assert not driver.predictions
    driver.send()
    assert len(driver.predictions) == 1 and "note" in driver.health()["unknown_fields"]


@pytest.mark.parametrize("spoke", [False, True])
def test_an_awaited_expert_that_stays_silent_is_named_until_it_speaks(driver, spoke):
    driver.send(question("first", {"a": 0, "b": 1, "c": 1 if spoke else None}))
    driver.send(*(question(id) for id in range(100)))
    driver.wait(3 * SECOND)
    assert "'c'" in driver.health()["bad_advice"] and "'a'" not in driver.health()["bad_advice"]
    driver.send(question("last", {"a": 0, "b": 1, "c": 1}))
    assert not driver.health()
