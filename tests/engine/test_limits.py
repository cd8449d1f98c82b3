"""Limits, and input that is hostile or broken."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.errors import InputError
from hedgerow.events.config import Limits
from hedgerow.events.decoding import TWINS, decode
from hedgerow.events.inputs import MODELS, Kind, Label, Question
from tests.support.driving import Driver, control, label, question


@pytest.mark.parametrize(
    ("limit", "events"),
    [
        ("experts", [question(1, dict.fromkeys("abc", 1)), question(2, {"d": 1})]),
        ("pending", [question(i) for i in range(4)]),
        ("pending", [label(i) for i in range(4)]),
        ("tenants", [question(1, tenant=name) for name in "wxyz"]),
        ("event_bytes", [question(1)]),
        ("control_bytes", [control("reset")]),
        ("state_bytes", [question(1)]),
    ],
)
def test_a_limit_is_named_in_its_rejection(limit, events):
    driver = Driver(limits={limit: 3})
    driver.send(*events)
    (rejection,) = driver.rejected
    assert (rejection["reason"], rejection["offset"]) == ("limit", len(events) - 1)
    assert f"limits.{limit}" in rejection["detail"]


def test_a_full_tenant_costs_another_nothing():
    driver = Driver(limits={"pending": 10})
    driver.send(*(question(i, tenant="flood") for i in range(500)), question(1), label(1), label(3, tenant="flood"))
    assert driver.counts("rounds") == (1,) and driver.counts("rounds", "pending", tenant="flood") == (1, 9)


def test_the_most_experts_fit_and_no_stored_value_is_large():
    driver, advice = Driver(), {f"{'expert' * 20}{i}": i / 4096 for i in range(4096)}
    driver.send(question(1, advice), question(2, advice), label(1))
    driver.restart()
    driver.send(label(2))
    assert driver.counts("rounds") == (2,)
    assert any(key.startswith(b"+") for key in driver.store.entries)
    assert max(map(len, driver.store.entries.values())) < 512 * 1024
    driver.send(control("delete"))
    assert set(driver.store.entries) == {b"a", b"f", b"y\0\1"}


@pytest.mark.parametrize("kind", Kind)
@pytest.mark.parametrize("field", ["advice", "label", "settings", "pages", "unknown", "id"])
@pytest.mark.parametrize(("depth", "reason"), [(100_000, "malformed"), (400_000, "limit")])
def test_deep_nesting_is_refused(kind, field, depth, reason):
    driver = Driver()
    driver.send((kind, b'{"tenant":"acme","%s":%s1%s}' % (field.encode(), b"[" * depth, b"]" * depth)))
    assert driver.reasons == [reason] and driver.changed_only_rejections


def test_short_retries_cannot_ask_for_answers_without_end():
    driver, retry = Driver(defaults={"task": "ranking"}), question(1, {"a": ["x"]})
    driver.send(control("configure", settings={"experts": ["a", "b"]}), retry)
    ((_, first),) = driver.send(question(1, {"b": [f"{item:0250}" for item in range(3000)]}))
    replies = driver.send(*[retry] * 200)
    assert replies[0] == ("duplicate", first) and replies[-1][1]["reason"] == "limit"
    assert driver.send(retry) == [("duplicate", first)]


def test_a_rejection_of_a_huge_record_fits_in_a_kafka_record():
    driver = Driver()
    driver.send((Kind.QUESTION, b"x" * 5_000_000))
    assert driver.rejected[0]["truncated"] and len(driver.result.rejected[0][1]) < 1_000_000


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.just("x" * 300)
anything = st.recursive(scalars, lambda some: st.lists(some) | st.dictionaries(st.text(max_size=2), some), max_leaves=6)
numbers = st.dictionaries(st.sampled_from("abc"), st.floats(0, 1))
FIELDS = ("advice", "features", "instance", "label", "losses", "loss", "pages", "settings", "snapshot")
events = st.fixed_dictionaries(
    {
        "tenant": st.sampled_from(["number", "classes", "ranking", "choice"]) | scalars,
        "id": st.integers(0, 3) | scalars,
    },
    optional=dict.fromkeys(FIELDS[:1] + FIELDS[3:4], numbers | anything),
) | st.fixed_dictionaries(
    {"tenant": st.sampled_from(["number", "classes", "ranking", "choice"]), "id": st.integers(0, 3)},
    optional=dict.fromkeys(FIELDS, numbers | anything) | {"action": st.sampled_from(["configure", "import"])},
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(Kind), events.map(lambda event: json.dumps(event).encode()) | st.binary())))
def test_every_input_is_accounted_for(records):
    driver = Driver(tenants={task: {"task": task} for task in ("classes", "ranking", "choice")})
    assert len(driver.send(*records)) == len(records)
    counted = sum(driver.result.statuses.values()) + sum(driver.result.reasons.values())
    assert len(records) <= counted <= len(records) + driver.result.statuses["waiting"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(events)
def test_the_quick_label_decoder_accepts_only_what_the_model_does(event):
    text = json.dumps(event)
    try:
        quick, _ = decode(Kind.LABEL, text.encode(), Limits())
    except InputError:
        return
    full = Label.model_validate_json(text)
    assert (quick.tenant, str(quick.id), quick.label) == (full.tenant, str(full.id), full.label)


_ABOUT = {"id": [None, "q", 7], "series": [None, "s", 7], "target_time": [None, "2024-05-02", 1700000000, 1.5, "soon"]}
_OUTCOMES = {"label": [1, "x"], "losses": [{"a": 1}, {"": 1}], "loss": [0.5, None], "reward": [1, 1e60]}
_FIELDS = {
    Kind.QUESTION: _ABOUT | {"horizon": [1, 2**31], "advice": [{"a": 1}, {"a": {"0.5": 1}}]},
    Kind.LABEL: _ABOUT | _OUTCOMES | {"action": ["a", 3], "propensity": [0, 0.5, 2]},
}


@pytest.mark.parametrize("kind", _FIELDS)
def test_forecasts_truths_and_rewards_are_decoded_as_their_models_decode_them(kind):
    dice, model, quick = random.Random(1), MODELS[kind], 0
    for _ in range(3000):
        fields = {name: dice.choice(values) for name, values in _FIELDS[kind].items() if dice.random() < 0.5}
        text = json.dumps({"tenant": "acme"} | fields).encode()
        try:
            expected = model.model_validate_json(text).model_dump()
        except ValueError:
            with pytest.raises(InputError):
                decode(kind, text, Limits())
            continue
        event, by_twin = decode(kind, text, Limits())
        assert {name: getattr(event, name) for name in expected} | {"id": event.id and str(event.id)} == expected
        quick += by_twin
    assert quick > 50


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dictionaries(st.text(min_size=1, max_size=5), st.none() | st.floats(-1e50, 1e50) | st.integers(-9, 9)))
def test_the_quick_question_decoder_reads_what_the_model_does(advice):
    text = json.dumps(question(1, advice))
    assert TWINS[Kind.QUESTION](text).advice == Question.model_validate_json(text).advice == advice
