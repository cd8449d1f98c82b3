"""Each finding comes when it should, names its fix, and goes again."""

import json

import pytest

from hedgerow.events.inputs import Kind
from tests.support.driving import DAY, HOUR, SECOND, Driver, label, question


def rounds(driver, ids, delay=10 * SECOND, labelled=True):
    for id in ids:
        driver.send(question(id))
        driver.wait(delay)
        driver.send(*[label(id, id % 2)] * labelled)


def test_a_sound_tenant_has_none_and_says_when_it_last_heard():
    driver = Driver()
    rounds(driver, range(30))
    record = driver.regret["acme"]
    assert (record["health"], record["loss_name"]) == ([], "square")
    assert (record["last_question_time"], record["last_label_time"]) == (driver.now - 10 * SECOND, driver.now)


def test_labels_that_stop_are_noticed_and_a_pause_of_all_traffic_is_not():
    driver = Driver()
    rounds(driver, range(30))
    driver.wait(7 * DAY)
    driver.send(*map(question, range(100, 200)))
    assert not driver.health()
    rounds(driver, range(30, 40), labelled=False)
    assert "usually take 10 s" in driver.health()["labels_stalled"]
    driver.send(label(39))
    assert not driver.health()


def test_labels_that_never_come_are_noticed_once_questions_expire():
    driver = Driver()
    rounds(driver, range(24), HOUR, labelled=False)
    assert not driver.health()
    rounds(driver, range(24, 50), HOUR, labelled=False)
    assert list(driver.health()) == ["labels_stalled"]


def test_labels_with_other_ids_are_noticed_before_they_expire():
    driver = Driver()
    for id in range(30):
        driver.send(question(f"txn-{id}"), label(id))
    assert "30 wait" in driver.health()["unmatched_labels"]
    rounds(driver, range(100, 200), 0)
    assert not driver.health()


def test_labels_that_come_just_before_their_questions_are_no_cause():
    driver = Driver()
    for id in range(200):
        driver.send(label(id, id % 2), question(id))
    assert not driver.health()


def test_rejections_are_counted_by_reason_for_an_hour():
    driver = Driver()
    driver.send(question(1), question(1, {"a": 5}), question(2, {}), (Kind.LABEL, b'{"tenant":"acme"}'))
    driver.restart()
    assert "1 as conflicting_question, 2 as invalid" in driver.health()["rejections"]
    driver.wait(HOUR)
    driver.send(question(3))
    assert not driver.health()


@pytest.mark.parametrize("field", ["wieght", 'a "quoted" one'])
def test_unknown_fields_are_named(field):
    driver = Driver()
    driver.send(*(question(id, **{field: 2}) for id in range(5)), question(5), label(1, source="bank"))
    assert field in driver.health()["unknown_fields"] and "source" in driver.health()["unknown_fields"]
    assert driver.counts("questions", "rounds") == (6, 1) and driver.regret["acme"]["health"]
    driver.wait(2 * HOUR)
    driver.send(question(6))
    assert not driver.health()


def test_unusable_advice_sleeps_and_is_named():
    driver = Driver()
    ((status, body),) = driver.send((Kind.QUESTION, json.dumps(question(1, {"a": 2, "broken": 1e999})).encode()))
    assert (status, body["prediction"]) == ("answered", 2) and "broken" in driver.health()["bad_advice"]
