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
    assert driver.changed_only_rejections and driver.engine.tenant_count == 1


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


def test_settings_that_mean_the_same_change_nothing(driver):
    before = driver.record()
    driver.send(control("configure", settings={"loss": "square", "task": "number"}))
    assert driver.record() == before
    assert driver.send(label(2))[0][0] == "applied"


@pytest.mark.parametrize("change", [{"prior": {"a": 1, "b": 2}}, {"seed": 5}, {"learner": "hedge"}, {"learner": "boa"}])
def test_a_change_keeps_the_pending_questions_and_the_trust(change):
    driver = Driver()
    for id in range(50):
        driver.send(question(id), label(id))
    driver.send(question("waits"), control("configure", settings=change))
    driver.restart()
    assert driver.send(label("waits"), question("next"))[1][1]["prediction"] > 0.9
    assert driver.counts("rounds", "expired") == (51, 0) and not driver.rejected


@pytest.mark.parametrize("change", [{"task": "classes"}, {"task": "paging"}])
def test_a_change_that_must_discard_something_needs_force(driver, change):
    before = driver.record()
    driver.send(control("configure", settings=change))
    assert driver.reasons == ["needs_force"] and "force" in driver.rejected[0]["detail"] and driver.record() == before
    driver.send(control("configure", settings=change, force=True), control("configure", "new", settings=change))
    assert driver.counts("rounds", "pending", "expired", "task") == (0, 0, 1, change["task"])
    assert len(driver.rejected) == 1


def test_an_import_keeps_the_pending_questions(driver):
    taught = Predictor("hedge", eta=1)
    taught.run([[1, 0, 5]] * 10, [1] * 10, experts="bac")
    driver.send(control("import", snapshot=taught.export().model_dump()), label(2))
    assert driver.counts("rounds", "expert_losses") == (11, {"a": 11, "b": 0, "c": 160}) and not driver.rejected


def test_a_retired_expert_is_gone_and_its_pending_advice_is_not_scored(driver):
    driver.send(control("retire", experts=["a"]), label(2), control("retire", experts=["nobody"]))
    assert driver.counts("rounds", "weights") == (2, {"b": 1}) and driver.reasons == ["invalid"]


def test_a_retried_question_gets_its_first_answer_after_a_change_of_learner():
    driver, asked = Driver(defaults={"learner": "particle"}), {"tenant": "acme", "id": 1, "features": {"x": 1}}
    ((_, first),) = driver.send(asked)
    driver.send(control("configure", settings={"learner": "particle-cluster"}, force=True))
    assert "lower" in first and driver.send(asked) == [("duplicate", first)]
