"""Recent rejections are stored for each name, within bounds."""

import base64

from hedgerow.engine.history import rejections
from hedgerow.events.inputs import Kind
from tests.support.driving import Driver, control, label, question


def found(driver, name=None, most=1000):
    answer = driver.engine.views.rejections(name, lambda _: True, most)
    return [[entry for _, entry in answer[field]] for field in ("rejections", "reasons")]


def bad(tenant, id=1):
    return question(id, {}, tenant)


def test_a_flood_hides_no_other_tenant_and_no_other_reason():
    driver = Driver()
    driver.send(bad("newcomer"), question(0), label(0), label(0, 0), (Kind.LABEL, b"{"))
    driver.send(*(bad("acme", id) for id in range(1, 250)))
    driver.restart()
    latest, reasons = found(driver, most=4)
    assert sorted(str(it["tenant"]) for it in latest) == ["None", "acme", "acme", "newcomer"]
    assert {(it["tenant"], it["exists"], it["reason"], it["count"]) for it in reasons} == {
        ("acme", True, "invalid", 249),
        ("acme", True, "conflicting_label", 1),
        ("newcomer", False, "invalid", 1),
        (None, False, "malformed", 1),
    }
    assert found(driver, "acme")[0] == driver.rejected[:-101:-1] and found(driver, "newcomer")[0] == driver.rejected[:1]
    assert driver.engine.tenant_count == 1


def test_they_are_the_same_in_one_batch_and_a_deletion_takes_those_before_it():
    events = [question(0), bad("acme", 1), control("delete"), *(bad("acme", id) for id in range(2, 130))]
    together, singly = Driver(), Driver()
    together.send(*events)
    for event in events:
        singly.send(event)
    assert found(together) == found(singly) and found(together)[1][0]["count"] == 128


def test_only_the_start_of_a_long_input_is_kept():
    driver = Driver()
    driver.send((Kind.QUESTION, value := b'{"tenant":"acme","meta":"%b"}' % (b"x" * 5000)))
    ((kept,), _) = found(driver, "acme")
    assert (base64.b64decode(kept["original"]), kept["truncated"]) == (value[:768], True)


def test_invented_names_take_bounded_room_and_push_out_no_tenant_and_no_name_that_keeps_coming(monkeypatch):
    monkeypatch.setattr(rejections, "OF_STRAYS", 20)
    driver = Driver()
    driver.send(question(1), bad("acme", 2), bad("keeps-coming"), bad("keeps-coming"), bad("made-good"))
    driver.send(question(2, tenant="made-good"))
    for start in range(0, 300, 30):
        driver.now += 1
        driver.send(*(bad(f"junk-{n}") for n in range(start, start + 30)))
        assert sum(key[:1] in b"hj" for key in driver.store.entries) <= 2 * (20 + 2)
        if start % 60:
            driver.restart()
    kept = {it["tenant"] for it in found(driver)[0]}
    assert kept == {"acme", "keeps-coming", "made-good", *(f"junk-{n}" for n in range(282, 300))}
