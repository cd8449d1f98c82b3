"""Headers pass from a question to its prediction, however long that takes."""

import json

from hedgerow.engine.pipeline import Pipeline
from hedgerow.events.batches import HEADER_BYTES, Inputs
from hedgerow.events.codec import decode_batch
from hedgerow.events.inputs import kind_of
from tests.support.driving import SECOND, Driver, label, question


def step(driver, *pairs):
    """Take (event, headers) pairs, and return the headers of each prediction by its id."""
    events = [event for event, _ in pairs]
    headers = {position: tuple(theirs.items()) for position, (_, theirs) in enumerate(pairs) if theirs}
    values = [json.dumps(event).encode() for event in events]
    inputs = Inputs(list(map(kind_of, events)), values, [driver.now] * len(events), headers=headers)
    result = driver.engine.process(decode_batch(inputs, driver.config.limits), driver.now)
    driver.store.write(result.changes)
    ids = [json.loads(value)["id"] for _, value in result.predictions]
    return {id: dict(result.headers.get(place, ())) for place, id in enumerate(ids)}


def test_each_prediction_gets_the_headers_of_its_own_question():
    pairs = [(question(1), {"t": b"1"}), (label(1), {"t": b"x"}), (question(2), {}), (question(1), {"t": b"again"})]
    pairs += [(question(3, {"new": 1}, meta=1), {"t": b"3"})]
    assert step(Driver(), *pairs) == {"1": {"t": b"1"}, "2": {}, "3": {"t": b"3"}}


def test_a_merged_question_has_the_first_header_of_each_name_even_after_a_restart():
    driver = Driver(defaults={"experts": ["a", "b"]})
    first = [(question(id, {"a": 0}), {"t": b"first"}) for id in (1, 2)]
    assert step(driver, *first, (question(3, {"a": 0}), {})) == {}
    driver.restart()
    later = {"t": b"second", "u": b"u", "long": bytes(HEADER_BYTES)}
    assert step(driver, (question(1, {"b": 1}), later)) == {"1": {"t": b"first", "u": b"u"}}
    driver.now += 2 * SECOND
    assert step(driver) == {"2": {"t": b"first"}, "3": {}}


def test_a_deferred_question_keeps_its_headers(monkeypatch):
    driver = Driver(take_turns=True, tenants={"merging": {"experts": ["a", "b"]}})
    driver.engine.warm_up()
    flush = Pipeline.flush

    def flush_with_no_time_left(pipeline, end):
        pipeline._partition.runner.tally["spent"] = 2**60
        return flush(pipeline, end)

    pairs = [(question(id, meta=id), {"t": b"%d" % id}) for id in range(20)]
    for id in range(20, 40):
        pairs += [(question(id, {"a": 0}, "merging"), {"t": b"%d" % id}), (question(id, {"b": 1}, "merging"), {})]
    with monkeypatch.context() as patch:
        patch.setattr(Pipeline, "flush", flush_with_no_time_left)
        found = step(driver, *pairs)
    assert not found
    driver.restart()
    while driver.engine.overdue:
        found |= step(driver)
    assert found == {str(id): {"t": b"%d" % id} for id in range(40)}
