"""The codec reads each record as its model does, whatever came before it and whatever lies beside it."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from hedgerow.errors import InputError
from hedgerow.events import codec
from hedgerow.events.batches import Inputs
from hedgerow.events.config import Limits
from hedgerow.events.habits import STREAK, Habits
from hedgerow.events.inputs import MODELS, Kind
from tests.support.driving import Driver, control, label, question

POOL = ("a", "b", "c", "d")


@pytest.fixture(autouse=True)
def no_habits(monkeypatch):
    monkeypatch.setattr(codec, "_habits", Habits())


def decoded(records):
    kinds, values = zip(*records, strict=True)
    return codec.decode_batch(Inputs(kinds, values, [0] * len(kinds)), Limits(event_bytes=9000))


def asked(*advice):
    return [(Kind.QUESTION, json.dumps(question(1, it)).encode()) for it in advice]


def expect(names):
    codec._habits = Habits()
    decoded(asked(dict.fromkeys(names, 0.5)) * STREAK)
    assert codec._habits.experts.names == names


numbers = st.floats() | st.integers(-(2**65), 2**65)
odd = st.sampled_from([None, True, "", "x", [], {}, 7, 2**63])
advice = st.dictionaries(st.sampled_from([*POOL, "e"]), numbers | st.sampled_from([None, 0.5, True, "x"]))
address = {"tenant": st.sampled_from(["acme", "zeta"]), "id": st.sampled_from(["q", 7])}
changes = st.just({}) | st.dictionaries(st.sampled_from(["tenant", "id", "weight", "unknown"]), odd, max_size=1)
cuts = st.sampled_from([lambda text: text] * 8 + [lambda text: text[:-1], lambda text: "}", lambda text: text * 2])
records = st.builds(
    lambda kind, event, change, cut: (kind, cut(json.dumps(event | change)).encode()),
    st.sampled_from([Kind.QUESTION, Kind.QUESTION, Kind.LABEL]),
    st.fixed_dictionaries(address | {"advice": advice}) | st.fixed_dictionaries(address | {"label": numbers}),
    changes,
    cuts,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(records, min_size=1, max_size=8), st.booleans())
def test_each_record_is_read_as_its_model_reads_it(batch, habitual):
    if habitual:
        expect(POOL)
    events = decoded(batch)
    for position, (kind, value) in enumerate(batch):
        try:
            model = MODELS[kind].model_validate_json(value)
        except ValidationError:
            assert isinstance(events.objects[position], InputError)
            continue
        tenant, experts, _ = events.groups[events.group[position]]
        assert (tenant, events.ids[position]) == (model.tenant, model.id)
        if kind == Kind.QUESTION:
            assert json.dumps(events.question(position).advice, sort_keys=True) == json.dumps(
                model.advice, sort_keys=True
            )
        elif experts:
            assert events.numbers[events.starts[position]] == model.label


def test_plain_records_after_many_others_give_the_same_columns():
    plain = [*asked({"a": 0.25, "b": None}), (Kind.LABEL, json.dumps(label(1, 0.75)).encode())]
    for before in ([], [(Kind.QUESTION, b"{"), (Kind.LABEL, b"{")] * codec.TRIAL):
        events = decoded(before + plain)
        assert [events.groups[group][1].names for group in events.group[-2:]] == [("a", "b"), ("label",)]
        assert repr(events.numbers.tolist()) == "[0.25, nan, 0.75]"


def test_a_pool_of_experts_who_sleep_gets_one_decoder_and_one_group():
    draw, names = random.Random(1), tuple(f"expert-{number}" for number in range(20))
    records = asked(*({name: 0.5 for name in names if draw.random() < 0.8} for _ in range(STREAK)))
    assert len(decoded(records).groups) > 1
    assert [experts.names for _, experts, _ in decoded(records).groups] == [names]


def test_a_wide_pool_is_dropped_when_few_of_it_answer():
    expect(tuple(f"expert-{number}" for number in range(300)))
    events = decoded(asked({"expert-0": 0.5}) * 4 * codec.CHUNK)
    assert len(events.numbers) == codec.CHUNK * (300 + 3)


@pytest.mark.parametrize("gathers", [False, True])
def test_the_engine_gives_the_same_results_with_a_pool_as_without(gathers):
    draw, runs = random.Random(2), []
    events = [control("configure", settings={"experts": list(POOL[:3])} if gathers else {})]
    for id in range(60):
        given = {name: draw.choice([None, 0.1, 0.5, 0.9]) for name in draw.sample(POOL, draw.randint(0, 4))}
        events += [question(id // 2, given), label(id // 2 - 3, draw.random())]
    for habitual in (False, True):
        driver, replies = Driver(), []
        for event in events:
            expect(POOL) if habitual else codec._habits.__init__()
            replies += driver.send(event)
        runs.append((replies, driver.predictions, driver.record()))
    assert runs[0] == runs[1]
    assert runs[0][2]["rounds"] > 5
