"""Labels as production has them: weighted, revised, or only ever positive."""

import math
import random

import pytest

from hedgerow import Predictor
from tests.support.driving import DAY, HOUR, SECOND, START, Driver, control, label, question


def test_a_weight_scales_the_round_in_every_account():
    light, heavy = Driver(), Driver()
    light.send(question(1), label(1))
    heavy.send(question(1, weight=1000), label(1), question(2, weight=0), label(2, 0))
    for field in ("loss", "regret", "recent_loss"):
        assert heavy.record()[field] == pytest.approx(1000 * light.record()[field])
    assert heavy.record()["expert_losses"] == {"a": 1000, "b": 0}
    assert heavy.send(question(3, weight=-1))[0][1]["detail"].startswith("weight: ")


def test_meta_is_copied_and_never_learned_from():
    driver, meta = Driver(), {"trace": ["<b>", 1.5, None], "amount": 10**30}
    (_, first), (_, again) = driver.send(question(1, meta=meta), question(1, meta=meta))
    assert first == again == {"tenant": "acme", "id": "1", "prediction": 0.5, "rounds": 0, "meta": meta}
    assert driver.send(question(2, meta="x" * 4095))[0][1]["detail"].startswith("meta: ")
    assert b"trace" not in b"".join(driver.store.entries.values())


def test_silence_is_learned_at_the_timeout_and_a_label_no_sooner():
    driver = Driver(defaults={"default_label": 0})
    assert driver.send(question(1), question(2), label(2))[2][0] == "held"
    driver.wait(DAY)
    assert driver.counts("rounds", "pending", "held") == (0, 2, 1)
    driver.restart()
    driver.wait(1)
    assert driver.counts("rounds", "pending", "held", "defaulted", "expired") == (2, 0, 0, 1, 0)
    assert driver.regret["acme"]["expert_losses"] == {"a": 1, "b": 1}
    assert [driver.engine.question("acme", id)["state"] for id in "12"] == ["defaulted", "labelled"]
    assert [body.get("reason", status) for status, body in driver.send(label(1), label(2))] == ["orphan", "duplicate"]


def test_a_default_label_may_be_a_class():
    driver = Driver(defaults={"task": "classes", "default_label": "ok"})
    driver.send(question(1, {"a": "ok", "b": "fraud"}))
    driver.wait(2 * DAY)
    assert driver.record()["expert_losses"] == {"a": 0, "b": 2}


def test_a_default_label_that_is_set_later_applies_to_the_questions_that_wait():
    driver = Driver()
    driver.send(*map(question, range(500)))
    driver.send(control("configure", settings={"default_label": 1}))
    driver.restart()
    driver.wait(DAY + 1)
    assert driver.counts("rounds", "defaulted", "expired") == (500, 500, 0)


def test_only_positives_and_a_default_label_learn_what_full_labels_do_at_the_same_delay():
    dice, events, full = random.Random(5), [], []
    for id in range(30_000):
        time, chance = START + id * 10 * 60 * SECOND, min(0.01 * dice.lognormvariate(-0.7, 1.2), 0.09)
        asked = question(id, {"good": chance, "loud": 10 * chance, "flat": 0.01})
        truth = dice.random() < chance
        events += [(time, asked)] + [(time + dice.randrange(90 * DAY), label(id))] * truth
        full += [(time, asked), (time + 90 * DAY, label(id, int(truth)))]

    def loss(events, **settings):
        driver = Driver(defaults={"loss": "log", "label_timeout": "90d", **settings})
        times, batch = zip(*sorted(events, key=lambda timed: timed[0]), strict=True)
        driver.send(*batch, times=times)
        driver.wait(91 * DAY)
        assert driver.counts("rounds") == (30_000,) and driver.record()["weights"]["loud"] < 0.05
        return driver.record()["loss"]

    assert loss(events, default_label=0) == pytest.approx(loss(full), rel=0.002)


def test_a_higher_revision_replaces_a_label_while_it_is_held():
    driver = Driver(defaults={"label_hold": "1h", "dedupe_window": "1d"})
    replies = driver.send(
        question(1), label(1, 0), label(1, 1, revision=2), label(1, 0, revision=1), label(1, 0.5, revision=2)
    )
    assert [body.get("reason", status) for status, body in replies[1:]] == [
        "held",
        "held",
        "duplicate",
        "conflicting_label",
    ]
    driver.wait(HOUR)
    assert driver.counts("rounds", "held") == (0, 1)
    driver.wait(1)
    assert driver.record()["expert_losses"] == {"a": 1, "b": 0}
    retry, late = driver.send(label(1, 0), label(1, 0, revision=3))
    assert (retry[0], late[1]["reason"]) == ("duplicate", "conflicting_label") and "label_hold" in late[1]["detail"]


def test_a_held_label_outlasts_the_timeout_of_its_question():
    driver = Driver(defaults={"label_hold": "2d"})
    driver.send(question(1), label(1))
    driver.wait(2 * DAY + 1)
    assert driver.counts("rounds", "expired") == (1, 0)


def test_a_held_label_that_cannot_be_learned_is_rejected_at_its_deadline():
    driver = Driver(defaults={"task": "choice", "label_hold": 1})
    driver.send(question(1), {"tenant": "acme", "id": 1, "losses": {"a": 1}})
    driver.wait(2 * SECOND)
    assert driver.reasons == ["invalid"] and driver.counts("rounds", "pending", "expired") == (0, 0, 1)


@pytest.mark.parametrize("target", [START + 7 * DAY, (START + 7 * DAY) / 1000, "2023-11-21T22:13:20Z"])
def test_the_timeout_counts_from_a_later_target_time(target):
    driver = Driver()
    ((_, prediction),) = driver.send(question(1, target_time=target))
    assert prediction["target_time"] == target and driver.engine.question("acme", "1")["until"] == START + 8 * DAY
    driver.wait(8 * DAY)
    driver.send(label(1), question(2, target_time="next week"))
    assert driver.counts("rounds") == (1,) and driver.rejected[0]["detail"].startswith("target_time: ")


@pytest.mark.parametrize("restart", [False, True])
def test_a_new_timeout_applies_to_the_questions_that_wait(restart):
    driver = Driver()
    driver.send(question(1), question(1, tenant="quick"))
    driver.send(control("configure", settings={"label_timeout": "8d"}))
    driver.send(control("configure", "quick", settings={"label_timeout": "5s"}))
    if restart:
        driver.restart()
    driver.wait(6 * SECOND)
    assert driver.regret["quick"]["expired"] == 1
    driver.wait(7 * DAY)
    driver.send(label(1))
    assert driver.counts("rounds", "expired") == (1, 0)


def test_deadlines_teach_in_their_order_and_not_in_that_of_asking():
    driver, literal, dice = Driver(defaults={"default_label": 0.5}), Predictor(default_label=0.5), random.Random(1)
    targets = [START + dice.randrange(50) * HOUR for _ in range(300)]
    advice = [{"a": dice.random(), "b": dice.random()} for _ in targets]
    driver.send(*(question(id, advice[id], target_time=target) for id, target in enumerate(targets)))
    driver.wait(4 * DAY)
    for id in range(300):
        literal.predict(id, advice[id])
    for id in sorted(range(300), key=targets.__getitem__):
        literal.forget(id)
    assert driver.record()["weights"] == literal.record()["weights"] and math.isfinite(driver.record()["bound"])
