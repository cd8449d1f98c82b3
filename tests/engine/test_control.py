from array import array

import pytest

from hedgerow import Predictor
from tests.support.driving import DAY, Driver, control, label, question


@pytest.fixture
def driver():
    driver = Driver()
    driver.send(question(1), label(1), question(2))
    return driver


def test_defaults_come_by_pattern_and_then_stay_with_the_tenant():
    driver = Driver(defaults={"loss": "absolute"}, tenants={"shop-*": {"learner": "hedge", "eta": 2}})
    driver.send(question(1, tenant="shop-1"), question(1))
    later = Driver(driver.store, defaults={"learner": "exp3"})
    assert {"learner": "hedge", "eta": 2, "loss": "absolute"}.items() <= later.engine.settings("shop-1").items()
    assert later.record()["learner"] == driver.config.defaults.learner


@pytest.mark.parametrize("change", [control("configure", settings={"task": "classes"}, force=True), control("reset")])
def test_a_learner_that_starts_afresh_scores_no_label_of_the_old_one(driver, change):
    driver.send(change, label(2), question(2), question(3), label(3))
    assert driver.reasons == ["superseded"]
    assert [prediction["id"] for prediction in driver.predictions] == ["1", "2", "3"]
    driver.wait(2 * DAY)
    assert driver.counts("rounds", "pending", "expired") == (1, 0, 1)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"learner": "hegde"}, "choose from"),
        ({"learner": "hedge", "etta": 1}, "etta: not a setting"),
        ({"learner": "hedge", "eta": -1}, "eta: "),
        ({"learner": "exp3", "task": "number"}, "does choice"),
        ({"label_timeout": "soon"}, "label_timeout: "),
        ({"prior": {"a": 0}}, "prior: "),
    ],
)
@pytest.mark.parametrize("tenant", ["acme", "new"])
def test_bad_settings_change_nothing(driver, tenant, settings, words):
    ((status, body),) = driver.send(control("configure", tenant, settings=settings))
    assert status == "rejected" and words in body["detail"]
    assert not driver.result.changes and driver.engine.tenant_count == 1


def test_a_control_event_with_an_id_is_carried_out_once(driver):
    delete = control("delete", id="once")
    assert [status for status, _ in driver.send(delete, question(5), delete)] == ["applied", "answered", "duplicate"]
    assert driver.counts("pending") == (1,)


def test_deleting_leaves_no_trace_and_spares_the_neighbours():
    driver, secret = Driver(), 0.123456789
    for i in range(300):
        driver.send(
            question(i, {"secret-model": secret}, "secret"), question(i), *[label(i, secret, "secret")] * (i % 2)
        )
    driver.send(label("secret-id", secret, "secret"))
    driver.restart()
    driver.send(control("delete", "secret"))
    stored = b"".join(key + value for key, value in driver.store.entries.items())
    assert b"secret" not in stored and array("d", [secret]).tobytes() not in stored
    assert driver.regret["secret"] is None and driver.engine.tenants() == ["acme"]
    driver.restart()
    driver.send(*map(label, range(300)), question(0, tenant="secret"))
    driver.wait(2 * DAY)
    assert driver.counts("rounds") == (300,) and not driver.rejected
    assert driver.counts("questions", "duplicates", "expired", tenant="secret") == (1, 0, 1)


def test_an_unknown_tenant_cannot_be_reset_or_deleted(driver):
    driver.send(control("reset", "nobody"), control("delete", "nobody"))
    assert driver.reasons == ["unknown_tenant"] * 2


def test_an_export_goes_on_in_another_tenant_and_in_python(driver):
    snapshot = driver.engine.export("acme")
    driver.send(control("import", "copy", snapshot=snapshot.model_dump()), question(3, tenant="copy"), question(3))
    expected = Predictor.from_snapshot(snapshot).predict(3, question(3)["advice"])
    assert [(each["prediction"], each["rounds"]) for each in driver.predictions[-2:]] == [(expected, 1)] * 2
    assert expected > 0.5
