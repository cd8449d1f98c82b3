"""How `[[kafka.inputs]]` turns records in JSON into events, without a broker."""

import asyncio
import base64
import json
import tomllib
from types import SimpleNamespace

import pytest
from aiokafka.structs import TopicPartition
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.errors import InputError
from hedgerow.events.base import explained
from hedgerow.events.batches import UNREAD, Inputs
from hedgerow.events.codec import decode_batch
from hedgerow.events.config import Limits
from hedgerow.events.inputs import Kind
from hedgerow.events.parsed import JsonValues, Parsed, as_json
from hedgerow.runtime.kafka.foreign.starts import REMEMBERED, take_up_inputs
from hedgerow.runtime.kafka.internals.records import KIND_HEADER, TOKEN_HEADER
from hedgerow.runtime.kafka.merge import KIND, Source
from hedgerow.runtime.kafka.settings import KafkaSettings
from hedgerow.runtime.kafka.table import Position
from tests.kafka.support import as_event, translated
from tests.support.driving import START, Driver

ADDRESS = {"tenant": "shop", "id": "id"}
SCORES = {"fields": ADDRESS | {"advice.gbm": "model.score"}}
GOOD = {"shop": "acme", "id": 1, "model": {"score": 0.5}}
EVENT = {"tenant": "acme", "id": 1, "advice": {"gbm": 0.5}}


def events(inputs, *values, **more):
    return [as_event(value) for value in asyncio.run(translated(inputs, values, **more)).events]


def test_the_key_headers_nested_fields_and_constants_make_an_event():
    table = tomllib.loads(r"""
        constants = { meta.source = "scores", horizon = 2 }
        [fields]
        tenant = "@key"
        id = "txn.id"
        "advice.gbm.v2" = 'scores.gbm\.v2'
        advice.rules = "others.1"
        advice.band = { "0.1" = "low", "0.9" = "high" }
        weight = "@header.x.weight"
        meta.txn = "txn"
    """)
    value = {"txn": {"id": "t1"}, "scores": {"gbm.v2": 0.5}, "others": [7, 8], "low": 1, "high": 3, "weight": 99}
    assert events(table, value, keys=[b"caf\xc3\xa9"], headers={"x.weight": {0: b"2.5"}}) == [
        {
            "tenant": "café",
            "id": "t1",
            "advice": {"gbm.v2": 0.5, "rules": 8, "band": {"0.1": 1, "0.9": 3}},
            "weight": 2.5,
            "meta": {"txn": {"id": "t1"}, "source": "scores"},
            "horizon": 2,
        }
    ]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (GOOD | {"model": {}}, "advice.gbm: the record on in has no model.score"),
        (GOOD | {"model": "gbm"}, "advice.gbm: the record on in has no model.score"),
        (GOOD | {"id": None}, "id: the record on in has no id"),
        ([1, 2], "tenant: the record on in has no shop"),
        (b"{", "tenant: shop cannot be read from the record on in: it is not JSON"),
        (b"", "it is not JSON"),
        (b"\0\0\0\0\1abc", "may need a schema registry"),
        (b"[" * 100_000, "it is not JSON"),
        (GOOD | {"model": None}, EVENT | {"advice": {"gbm": None}}),
        (GOOD | {"model": {"score": float("nan")}}, EVENT | {"advice": {"gbm": None}}),
        (GOOD | {"shop": 17}, EVENT | {"tenant": "17"}),
    ],
    ids=lambda it: str(it)[:40],
)
def test_an_odd_record_touches_no_other(value, expected):
    before, found, after = events(SCORES, GOOD, value, GOOD)
    assert before == after == EVENT
    assert expected in found if isinstance(expected, str) else found == expected


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 9) | st.just("a"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["model", "score", "id"]), inner),
    max_leaves=4,
)


@pytest.mark.slow
@settings(max_examples=30)
@given(st.lists(st.dictionaries(st.sampled_from(list(GOOD)), _JSON).map(GOOD.__or__), min_size=1, max_size=4))
def test_a_record_gives_the_same_event_alone_as_among_others(values):
    assert events(SCORES, *values, b"{")[:-1] == [events(SCORES, value)[0] for value in values]


def test_a_field_may_be_renamed_added_or_not_a_number():
    table = {
        "fields": ADDRESS | {"advice.gbm": ["p", "score"], "advice.net": "net", "weight": "w", "features.kind": "k"},
        "optional": ["advice.net", "weight", "features"],
    }
    address = {"shop": "acme", "id": 1}
    values = {"score": 0}, {"p": 0.5, "score": 9, "net": 1, "w": 0, "k": "x"}, {}, {"p": 1, "w": float("inf")}
    assert events(table, *(address | value for value in values)) == [
        {"tenant": "acme", "id": 1, "advice": {"gbm": 0, "net": None}, "features": {}},
        {"tenant": "acme", "id": 1, "advice": {"gbm": 0.5, "net": 1}, "weight": 0, "features": {"kind": "x"}},
        "advice.gbm: the record on in has no p or score",
        "weight: w cannot be read from the record on in: it is inf",
    ]


@pytest.mark.parametrize(
    ("place", "key_format", "key", "expected"),
    [
        ("@key.a.b", None, b'{"a":{"b":"x"}}', "x"),
        ("@key", "json", b'"x"', "x"),
        ("@key", "integer", (77).to_bytes(8), 77),
        ("@key", None, (77).to_bytes(8), "id: @key cannot be read from the record on in: the key is not text"),
        ("@key", None, b"\xff", "id: @key cannot be read from the record on in: it is not text"),
        ("@key", None, b"", "id: the record on in has no @key"),
        ("@key.a", None, b"", "id: the record on in has no @key.a"),
    ],
)
def test_keys_of_each_format(place, key_format, key, expected):
    table = {"kind": "labels", "fields": {"id": place, "label": "@value"}, "constants": {"tenant": "t"}}
    [found] = events(table | {"key_format": key_format}, 0, keys=[key])
    assert (
        found.startswith(expected) if isinstance(found, str) else found == {"id": expected, "label": 0, "tenant": "t"}
    )


async def test_filters_share_a_topic_between_inputs_and_other_records_are_skipped():
    inputs = [
        SCORES | {"filter": {"type": ["scored", "rescored"], "@header.version": 2}},
        {"kind": "labels", "fields": ADDRESS, "filter": {"review": {"fraud": True}}, "constants": {"label": 1}},
    ]
    values = [GOOD | {"type": "scored"}] * 2 + [None, GOOD | {"review": {"fraud": True}}, {"review": 3}, b"x", UNREAD]
    headers = {"version": {0: b"1", 1: b"2"}, KIND_HEADER: {1: b"control"}, TOKEN_HEADER: {1: bytes(16)}}
    chunk = await translated(inputs, values, headers=headers)
    assert (chunk.offsets, chunk.end, chunk.events[-1]) == ([1, 3, 5, 6], 7, UNREAD)
    assert list(map(as_event, chunk.events[:2])) == [EVENT, {"tenant": "acme", "id": 1, "label": 1}]
    assert "it is not JSON" in as_event(chunk.events[2])
    source = Source(TopicPartition("in", 0), Kind.QUESTION, 0, 0)
    source.add(chunk, START, START)
    assert source.rows[:2, KIND].tolist() == [Kind.QUESTION, Kind.LABEL] and not source.tokens


async def test_a_long_chunk_keeps_its_order():
    values = [GOOD | {"id": id, "keep": id % 3 > 0 or id > 1500} for id in range(2500)]
    chunk = await translated(SCORES | {"filter": {"keep": True}}, values)
    assert [as_event(it)["id"] for it in chunk.events] == chunk.offsets == [it["id"] for it in values if it["keep"]]


async def test_a_filter_that_nothing_passes_is_logged(caplog):
    assert not (await translated(SCORES | {"filter": {"id": "1"}}, [GOOD] * 1000)).events
    assert "none of the first 1000 records of in passed a filter" in caplog.text


async def test_a_refused_record_is_rejected_with_its_own_bytes_and_shows_in_its_tenants_health():
    chunk, driver = await translated(SCORES, [GOOD, *[GOOD | {"id": 2, "model": {}}] * 30]), Driver()
    driver.send(*((Kind.QUESTION, value) for value in chunk.events), (Kind.QUESTION, b"\0refused\xc1"))
    first = driver.rejected[0]
    assert (first["reason"], first["tenant"], first["id"]) == ("invalid", "acme", "2")
    assert json.loads(base64.b64decode(first["original"])) == GOOD | {"id": 2, "model": {}}
    assert len(driver.predictions) == 1 and "rejections" in driver.health() and driver.reasons[-1] == "malformed"


_CELLS = st.sampled_from([0, 1, 0.5, -2.5, 1e60, 10**400, float("nan"), True, None, "", "x", "x" * 257, 2**70])


@pytest.mark.slow
@settings(max_examples=60)
@given(st.sampled_from(["label", "advice.a"]), st.sampled_from(["shop", "id", "n", "n"]), _CELLS)
def test_an_event_that_skips_json_is_one_that_the_codec_reads_alike_from_json(field, odd, cell):
    table = {"kind": "labels" if field == "label" else "questions", "fields": ADDRESS | {field: "n"}}
    value = {"shop": "acme", "id": 1, "n": 0.25} | {odd: cell}
    quick, slow = (asyncio.run(translated(table, [value, *more])) for more in ([], [b"{"]))
    assert isinstance(slow.events[0], bytes) and (cell != 0.5 or odd != "n" or isinstance(quick.events[0], Parsed))

    def outcome(values):
        events = decode_batch(Inputs(quick.kinds, values, [0]), Limits())
        error = events.objects.get(0)
        if isinstance(error, InputError):
            return str(error)
        [(tenant, experts, ignored)] = events.groups  # Earlier records decide which absent experts it lists.
        numbers = events.question(0).advice if experts and field != "label" else events.numbers
        return tenant, bool(experts), ignored, events.ids, str(numbers)

    assert outcome(JsonValues(quick.events)) == outcome([as_json(quick.events[0])]) == outcome(slow.events[:1])


def table(**changes):
    return {"topic": "in", "kind": "questions"} | SCORES | changes


@pytest.mark.parametrize(
    ("kafka", "message"),
    [
        ({"inputs": [table(fields=ADDRESS | {"advise.gbm": "x"})]}, "questions have no field advise.gbm"),
        ({"inputs": [table(fields=ADDRESS)]}, "in gives no advice"),
        ({"inputs": [table(fields=ADDRESS, kind="labels")]}, "in gives no label"),
        ({"inputs": [table(fields={"id": "id", "advice": "a"})]}, "in gives no tenant"),
        ({"inputs": [table(constants={"advice": {"gbm": 1}})]}, "advice.gbm is given twice"),
        ({"inputs": [table(fields=ADDRESS | {"advice": "@kee"})]}, "'@kee' must be a field"),
        ({"inputs": [table(fields=ADDRESS | {"advice.a": 1})]}, "goes under constants"),
        ({"inputs": [table(optional=["weight"])]}, "weight is not in fields"),
        ({"inputs": [table(filter={"type": []})]}, "filter: type must be"),
        ({"inputs": [table(format="avro")]}, r"avro needs a \[kafka.registry\]"),
        ({"inputs": [table(), table()]}, "but the last needs a filter"),
        ({"inputs": [table(filter={"a": 1}), table(start="latest")]}, "the same format, key_format and start"),
        ({"inputs": [table(topic="hedgerow.changelog")]}, "hedgerow.changelog has two uses"),
        ({"inputs": [table()], "outputs": {"predictions": "in"}}, "in has two uses"),
        ({"outputs": {"predictions_format": "protobuf"}}, r"protobuf needs a \[kafka.registry\]"),
        ({"registry": {"url": "registry:8081"}}, "url must be like"),
        ({"registry": {"url": "https://me:secret@registry.example"}}, "give the credentials as username"),
        ({"registry": {"url": "https://registry.example", "username": "me"}}, "both username and password"),
        ({"headers": ["hedgerow-kind"]}, "Hedgerow's own"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_settings_that_cannot_work_are_refused(kafka, message):
    with pytest.raises(InputError, match=message), explained():
        KafkaSettings(**kafka)


@pytest.mark.parametrize(("absence", "offset"), [(REMEMBERED // 2, 40), (2 * REMEMBERED, 99)])
async def test_an_input_that_returns_after_long_does_not_ask_old_questions_again(absence, offset):
    async def log_range(_):
        return range(99)

    def topics(now, **foreign):
        cluster = SimpleNamespace(clock=SimpleNamespace(now=lambda: now), log_range=log_range)
        return SimpleNamespace(cluster=cluster, foreign=foreign, inputs=lambda _: [TopicPartition("scores", 0)])

    position = Position(b"", 1, [("scores", 0, 40, START)], inputs={"scores": 0})
    reader = SimpleNamespace(settings=SimpleNamespace(start=None))
    await take_up_inputs(position, topics(START), 0, is_new=False)
    await take_up_inputs(position, topics(START + absence, scores=reader), 0, is_new=False)
    assert [source[:3] for source in position.sources] == [("scores", 0, offset)] and position.inputs == {"scores": 0}
