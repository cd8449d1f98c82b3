"""One record or one tenant harms only itself."""

import json
import math
import threading
import tracemalloc

import pytest

from hedgerow import register
from hedgerow.engine import compiler
from hedgerow.engine.join import turns
from hedgerow.errors import CompilingError, DamagedStateError
from hedgerow.events.outputs import Regret
from hedgerow.jit import kernel
from hedgerow.learners import registry
from hedgerow.learners.draws import tenant_code
from hedgerow.learners.interface import Learner, Round, Shape
from hedgerow.model import plan
from hedgerow.model.model import Model
from tests.support.driving import DAY, Driver, control, label, question


@kernel
def predict(r: Round) -> float:
    """It raises at 13, and is slow at 7."""
    if r.advice[0] == 13:
        raise ValueError("unlucky")
    total = 0.0
    for step in range(200_000 if r.advice[0] == 7 else 0):
        total += math.sin(step + r.state[0])
    r.weights[:], r.weights[0] = 0, 1
    return r.advice[0] + r.state[0] + (total > 1e9)


@kernel
def learn(r: Round, label: float, prediction: float) -> None:
    if label == 13:
        raise ValueError("unlucky")
    r.state[0] += label


@pytest.fixture
def uninstall(monkeypatch):
    """Installs the plug-in `odd`, and gives a function that takes it away."""
    monkeypatch.setattr(registry, "_registered", {})
    register("odd", Learner(predict=predict, learn=learn, shape=lambda _: Shape(state=1)))

    def uninstall():
        registry._registered.clear()
        plan._cached_plan.cache_clear()

    yield uninstall
    uninstall()


def odd(**options):
    return Driver(tenants={"odd": {"learner": "odd"}}, **options)


def outcomes(replies):
    return [body.get("reason", status) for status, body in replies]


def test_a_learner_that_raises_fails_that_event_alone(uninstall):
    driver = odd()
    events = [
        question(1, {"a": 13}, "odd"),
        question(1),
        question(2, {"a": 1}, "odd"),
        label(2, 13, "odd"),
        label(2, 1, "odd"),
    ]
    assert outcomes(driver.send(*events)) == ["internal", "answered", "answered", "internal", "applied"]


def test_an_error_in_python_fails_that_event_alone(monkeypatch):
    pack = Model.pack
    monkeypatch.setattr(Model, "pack", lambda *given: 1 / 0 if "x" in given[1].advice else pack(*given))
    assert outcomes(Driver().send(question(1), question(2, {"x": 1}), label(1))) == ["answered", "internal", "applied"]


def stored_without_its_learner(uninstall):
    driver = odd()
    driver.send(question(1, {"a": 1}, "odd"), label(1, 1, "odd"), question(2, {"a": 1}, "odd"), question(1))
    learner = registry.find("odd")
    uninstall()
    return Driver(driver.store), learner


def test_a_tenant_whose_learner_is_missing_is_quarantined_whole(uninstall):
    driver, learner = stored_without_its_learner(uninstall)
    replies = driver.send(question(3, tenant="odd"), label(1), control("configure", "odd", settings={"seed": 1}))
    assert outcomes(replies) == ["quarantined", "applied", "needs_force"]
    (finding,) = Regret.model_validate(driver.regret["odd"]).health
    assert finding.code == "quarantined" and "'odd'" in finding.detail and driver.regret["odd"]["pending"] == 1
    start = driver.now
    driver.wait(3 * DAY)
    register("odd", learner)
    driver.restart()
    driver.engine.rewind(start)
    driver.send(label(2, 1, "odd"), times=[start], now=start)
    assert driver.counts("rounds", "expired", "health", tenant="odd") == (2, 0, [])


@pytest.mark.parametrize("action", ["reset", "delete"])
@pytest.mark.parametrize("damaged", [False, True])
def test_a_quarantined_tenant_can_be_reset_or_deleted(uninstall, action, damaged):
    driver, _ = stored_without_its_learner(uninstall)
    if damaged:
        driver.store.entries[b"t" + tenant_code("odd").to_bytes(8)] += b"!"
        with pytest.raises(DamagedStateError):
            Driver(driver.store, restorable=True).record("odd")
    assert list(driver.health("odd")) == ["quarantined"]
    replies = driver.send(control(action, "odd"), question(2, tenant="odd"), label(2, tenant="odd"), label(1))
    assert outcomes(replies) == ["applied", "answered", "applied", "applied"]
    driver.restart()
    driver.wait(2 * DAY)
    assert driver.counts("learner", "rounds", "expired", "health", tenant="odd") == ("auto", 1, 0, [])


@pytest.fixture
def short_turns(monkeypatch):
    monkeypatch.setattr(turns, "TURN", 1_000_000)


def step_until_replied(driver, offset):
    while offset not in driver.replies:
        driver.step()


def test_a_slow_tenant_waits_for_its_turns_and_loses_nothing(uninstall, short_turns):
    slow = [event for id in range(60) for event in (question(id, {"a": 7}, "odd"), label(id, 1, "odd"))]
    patient, driver = odd(), odd(take_turns=True)
    driver.engine.warm_up()
    patient.send(*slow, question(1))
    driver.step(*slow, question(1))
    step_until_replied(driver, len(slow))
    assert driver.replies[len(slow)][0] == "answered" and len(driver.replies) < len(slow) and driver.engine.overdue
    driver.restart()
    driver.step(label(1))
    step_until_replied(driver, len(slow) + 1)
    assert driver.counts("rounds") == (1,)
    driver.wait(2 * DAY)
    assert [it for it in driver.predictions if it["tenant"] == "odd"] == patient.predictions[:-1]
    assert driver.record("odd") == patient.record("odd")


def test_compiling_holds_up_no_other_tenant(uninstall, monkeypatch):
    driver, done, compile = Driver(take_turns=True), threading.Event(), compiler._compile
    driver.engine.warm_up()
    monkeypatch.setattr(compiler, "_jobs", {})
    monkeypatch.setattr(compiler, "_ready", compiler._ready - {("odd", None)})
    monkeypatch.setattr(compiler, "_compile", lambda *given: done.wait(60) and compile(*given))
    driver.step(control("configure", "odd", settings={"learner": "odd"}), question(1, {"a": 2}, "odd"), question(1))
    assert list(driver.replies) == [2] and not driver.step().changes
    done.set()
    driver.send()
    assert driver.replies[1][1]["prediction"] == 2
    done.clear()
    compiler._jobs.clear(), compiler._ready.remove(("odd", None))
    driver.restart()
    with pytest.raises(CompilingError):
        driver.record("odd")
    done.set()


def test_questions_that_fall_due_together_take_turns_with_other_tenants(short_turns):
    driver = Driver(tenants={"many": {"default_label": 0}})
    driver.send(*(question(id, tenant="many") for id in range(50_000)))
    driver.options["take_turns"] = True
    driver.restart()
    driver.step(question("next", tenant="many"), question(1), times=[driver.now + 2 * DAY] * 2)
    step_until_replied(driver, 50_001)
    assert list(driver.replies) == [50_001] and driver.engine.overdue
    driver.send()
    assert driver.replies[50_000][1]["rounds"] == 50_000


def test_a_question_costs_what_its_size_does_however_many_experts_its_tenant_knows():
    driver = Driver(defaults={"task": "classes"})
    driver.send(question("all", {f"e{i}": "c0" for i in range(4096)}))
    events = [question(id, {"e7": {f"c{i}": 1 / 200 for i in range(200)}}) for id in range(300)]
    size = sum(len(json.dumps(event)) for event in events)
    tracemalloc.start()
    driver.step(*events)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(len(value or b"") for value in driver.result.changes.values()) < 5 * size and peak < 60 * size


@pytest.mark.parametrize("record_bytes", [1_000_000, 50_000])
def test_no_output_is_too_large_for_its_topic(record_bytes):
    driver, names = Driver(record_bytes=record_bytes), [f"{i:0230}" for i in range(4096)]
    driver.send(question(1, dict.fromkeys(names, 0) | {names[9]: 1}), label(1))
    record = driver.regret["acme"]
    assert record["truncated"] and record["best_expert"] == names[9] in record["weights"]
    assert len(driver.result.regret[0][1]) <= record_bytes and len(driver.record()["weights"]) == 4096
    driver.send(control("configure", "wide", settings={"task": "classes"}))
    driver.send(question(1, {"a": dict.fromkeys(names, 1 / 4096)}, "wide"))
    assert driver.reasons == ["limit"] and len(driver.result.rejected[0][1]) <= record_bytes


def test_a_record_of_large_clusters_is_trimmed():
    driver = Driver(defaults={"learner": "particle-cluster"}, record_bytes=20_000)
    points = [{f"f{i}": (id % 3) * 9 + (id * i) % 7 / 7 + 1 for i in range(1536)} for id in range(6)]
    driver.send(*({"tenant": "acme", "id": id, "features": point} for id, point in enumerate(points)))
    assert Regret.model_validate(driver.regret["acme"]).truncated and len(driver.result.regret[0][1]) <= 20_000


def test_a_quarantined_tenant_with_many_questions_holds_up_no_control_event(uninstall, short_turns):
    driver = odd()
    driver.send(*(question(id, {"a": 1}, tenant) for id in range(30_000) for tenant in ("odd", "acme")))
    uninstall()
    driver = Driver(driver.store, take_turns=True)
    driver.engine.warm_up()
    driver.step(control("configure", settings={"label_timeout": "9d"}), times=[driver.now + 2 * DAY])
    step_until_replied(driver, 0)
    assert driver.counts("expired") == (30_000,) and driver.counts("pending", tenant="odd") == (30_000,)
