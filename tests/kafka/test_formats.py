"""Avro, Protobuf and JSON Schema, written by confluent-kafka's serializers and read through a real registry."""

import json
import random
import ssl
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest
import trustme
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import SerializationContext

from hedgerow.errors import HedgerowError
from hedgerow.events.inputs import MODELS, TOPICS
from hedgerow.events.outputs import Prediction
from hedgerow.runtime.kafka.formats.columns import Selection
from hedgerow.runtime.kafka.formats.predictions import PredictionWriter, read_prediction
from hedgerow.runtime.kafka.formats.registry import Registry, RegistryAway, frame, parse
from hedgerow.runtime.kafka.formats.settings import RegistrySettings
from tests.kafka.support import as_event, translated
from tests.support.broker import free_port
from tests.support.registry import Front, compile_protobuf, record, serializer

pytestmark = pytest.mark.slow

SCHEMAS = Path(__file__).parents[2] / "schemas"
LABELS = {"kind": "labels", "constants": {"tenant": "t"}, "fields": {"id": "txn.id", "label": "fraud"}}
COMMON = 'syntax = "proto3"; package shop; message Txn { string id = 1; }'
REVIEWS = """syntax = "proto3"; package shop;
import "shop_common.proto"; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
message Other { message Inner { Txn txn = 1; int32 fraud = 2; } }
message Review {
  enum Verdict { CLEAN = 0; STOLEN = 1; }
  Txn txn = 1; bool fraud = 2; double amount = 3; optional double given = 4; Verdict verdict = 5;
  google.protobuf.Timestamp due = 6; google.protobuf.DoubleValue wrapped = 7; map<string, double> scores = 8;
  repeated int64 pages = 9; oneof either { string text = 10; int64 number = 11; }
}"""


@pytest.fixture
def topic():
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    return compile_protobuf(tmp_path_factory.mktemp("proto"), shop_common=COMMON, shop_reviews=REVIEWS)[1]


async def events(url, inputs, *values, keys=None, **settings):
    chunk = await translated(inputs, values, keys, registry=Registry(RegistrySettings(url=url, **settings)))
    return [as_event(value) for value in chunk.events]


def label(id, value):
    return {"id": id, "label": value, "tenant": "t"}


async def test_avro_with_references_logical_types_a_framed_key_and_a_schema_that_evolves(registry, topic):
    SchemaRegistryClient({"url": registry}).register_schema(topic, Schema(json.dumps(record("shop.Txn", id="long"))))
    old = record(
        "Score",
        txn="shop.Txn",
        score={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 3},
        due={"type": "long", "logicalType": "timestamp-micros"},
    )
    new = record(
        "Score",
        note="string",
        due={"type": "int", "logicalType": "date"},
        p=["null", "double"],
        txn=["null", "shop.Txn"],
        w="float",
    )
    write_old, write_new = (
        serializer(registry, topic, it, references=[SchemaReference("shop.Txn", topic, 1)]) for it in (old, new)
    )
    fields = {"tenant": "@key", "id": "txn.id", "advice.a": ["p", "score"], "target_time": "due", "weight": "w"}
    later = {"note": "", "due": date(2026, 3, 2), "p": None, "txn": {"id": 2}, "w": 2}
    values = [
        write_old({"txn": {"id": 1}, "score": Decimal("-0.125"), "due": datetime(2026, 3, 1, 12, tzinfo=UTC)}),
        write_new(later),
        write_new(later | {"txn": None}),
    ]
    keys = [serializer(registry, topic, {"type": "string"}, "key")("acme"), b"plain", b"plain"]
    assert await events(registry, {"fields": fields, "optional": ["weight"]}, *values, keys=keys) == [
        {"tenant": "acme", "id": 1, "advice": {"a": -0.125}, "target_time": "2026-03-01T12:00:00Z"},
        {"tenant": "plain", "id": 2, "advice": {"a": None}, "target_time": "2026-03-02", "weight": 2},
        "id: the record on in has no txn.id",
    ]


@pytest.mark.parametrize(
    ("field", "given", "expected"),
    [
        ("fraud", {}, False),
        ("amount", {}, 0),
        ("verdict", {}, "CLEAN"),
        ("verdict", {"verdict": 1}, "STOLEN"),
        ("given", {"given": 0}, 0),
        ("given", {}, None),
        ("wrapped", {"wrapped": {}}, 0),
        ("wrapped", {}, None),
        ("due", {"due": {"seconds": 86400, "nanos": 5_000_000}}, "1970-01-02T00:00:00.005Z"),
        ("scores.a", {"scores": {"a": 0}}, 0),
        ("scores.a", {}, None),
        ("pages.1", {"pages": [1, 7]}, 7),
        ("either", {"number": 0}, 0),
        ("text", {"number": 0}, None),
        ("absent", {}, None),
    ],
)
async def test_protobuf_tells_zero_from_unset(registry, topic, reviews, field, given, expected):
    value = serializer(registry, topic, reviews.Review)(reviews.Review(txn={"id": "1"}, **given))
    [found] = await events(registry, LABELS | {"fields": {"id": "txn.id", "label": field}}, value)
    assert found == (f"label: the record on in has no {field}" if expected is None else label("1", expected))


async def test_one_topic_may_mix_formats_and_messages_unless_its_format_is_named(registry, topic, reviews):
    avro = record("Outcome", txn=record("Txn", id="string"), fraud="int")
    json_schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Outcome", "type": "object"}
    values = [
        serializer(registry, f"{topic}-a", avro)({"txn": {"id": "1"}, "fraud": 1}),
        serializer(registry, f"{topic}-j", json_schema)({"txn": {"id": "2"}, "fraud": 0.5}),
        serializer(registry, topic, reviews.Review)(reviews.Review(txn={"id": "3"}, fraud=True)),
        serializer(registry, topic, reviews.Other.Inner)(reviews.Other.Inner(txn={"id": "4"})),
    ]
    expected = [label("1", 1), label("2", 0.5), label("3", True), label("4", 0)]
    assert await events(registry, LABELS, *values) == expected
    found = await events(registry, LABELS | {"format": "protobuf"}, *values)
    assert "is one of avro, and the format is protobuf" in found[0] and found[2:] == expected[2:]


async def test_a_topic_of_several_types_is_split_by_their_names(registry, topic, reviews):
    txn = record("Txn", id={"type": "string", "logicalType": "uuid"})
    union = [record("shop.Refund", txn=txn, fraud="int"), record("shop.Review", txn="shop.Txn", fraud="int")]
    head = frame(SchemaRegistryClient({"url": registry}).register_schema(f"{topic}-a", Schema(json.dumps(union))))
    id = str(uuid.UUID(int=1))
    values = [head + bytes([2 * place, 2 * len(id)]) + id.encode() + bytes([2 * place]) for place in (0, 1)]
    for message in (reviews.Other.Inner, reviews.Review):
        values.append(serializer(registry, topic, message)(message(txn={"id": id})))
    table = LABELS | {"filter": {"@schema": "shop.Review", "txn.id": id}}
    assert await events(registry, table, *values) == [label(id, 1), label(id, False)]


async def test_damaged_payloads_and_the_id_of_another_schema_are_refused_alone(registry, topic, reviews):
    avro = record("Outcome", txn=record("Txn", id="string"), fraud="int", pages={"type": "array", "items": "long"})
    good = [
        serializer(registry, f"{topic}-a", avro)({"txn": {"id": "1"}, "fraud": 1, "pages": [1, 2]}),
        serializer(registry, topic, reviews.Review)(reviews.Review(txn={"id": "1"}, fraud=True, pages=[1, 2])),
    ]
    bad = [good[0][:-2], good[0] + b"\0", good[1][:-1], good[1][:5], good[1][:5] + b"\x02\x7e", good[1][:5] + b"\xff"]
    bad += [good[0][:5] + good[1][5:], b"\0\xff\xff\xff\xff", b"\0\0"]
    draw = random.Random(2)
    noise = [it[:5] + draw.randbytes(draw.randrange(30)) for it in good for _ in range(300)]
    found = await events(registry, LABELS, *bad, *good, *noise, *good)
    assert all("cannot be read from the record on in" in detail for detail in found[: len(bad)])
    assert found[len(bad) :][:2] == found[-2:] == [label("1", 1)] * 2


def test_a_protobuf_schema_as_text_with_the_files_that_confluent_knows_by_itself():
    schema = """syntax = "proto3"; import "common.proto"; import "confluent/meta.proto"; // import "none.proto";
        import "confluent/type/decimal.proto"; import "google/type/date.proto";
        message Sale { shop.Txn txn = 1; google.type.Date day = 3;
            confluent.type.Decimal price = 2 [(confluent.field_meta) = { params: [{ key: "scale", value: "2" }] }]; }"""
    format = parse("protobuf", schema, {"common.proto": COMMON})
    price = {"value": (-1250).to_bytes(2, signed=True), "scale": 2}
    sale = format.message_class([0])(txn={"id": "1"}, price=price, day={"year": 2026, "month": 3, "day": 1})
    [found] = format.read([b"\0" + sale.SerializeToString()], Selection(frozenset([()])))[()]
    assert found == {"txn": {"id": "1"}, "price": -12.5, "day": "2026-03-01"}
    with pytest.raises(ValueError, match="Txn"):
        parse("protobuf", 'syntax = "proto3"; message Sale { Txn txn = 1; }', {})


async def test_a_registry_that_fails_or_refuses_the_login_rejects_no_record(registry, topic, tmp_path):
    value = serializer(registry, topic, record("A", txn=record("T", id="int"), fraud="int"))(
        {"txn": {"id": 1}, "fraud": 0}
    )
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("worker").private_key_and_cert_chain_pem.write_to_path(tmp_path / "worker.pem")
    right = {"ca_file": tmp_path / "ca.pem", "cert_file": tmp_path / "worker.pem", "token": "test-only"}
    with Front(registry, tls) as front:
        front.authorization = "Bearer test-only"
        assert await events(front.url, LABELS, value, **right) == [label(1, 0)]
        for url, settings, message in [
            (front.url, right | {"token": "other"}, "refuses the credentials"),
            (front.url, right | {"ca_file": None}, "certificate verify failed"),
            (front.url, right | {"cert_file": None}, "cannot be reached"),
            (f"{front.url}/wrong", right, "with status 404"),
            (f"http://127.0.0.1:{free_port()}", {}, "cannot be reached"),
        ]:
            with pytest.raises(RegistryAway, match=message):
                await events(url, LABELS, value, **settings)


PREDICTIONS = [
    {"prediction": 0.0},
    {"prediction": 1, "probability": 0.75, "meta": {"a": [1, None]}, "lower": -1.5},
    {"prediction": "cat", "probabilities": {"cat": 0.75, "dog": 0.25}, "meta": "text"},
    {"prediction": ["b", "a"]},
    {"prediction": 2.5, "quantiles": {"0.5": 2.5}, "series": "s", "horizon": 0, "target_time": "2026-03-01"},
    {"prediction": 2.5, "target_time": 1_800_000_000_001, "meta": False},
]


@pytest.mark.parametrize("format", ["avro", "protobuf", "json-schema"])
async def test_predictions_are_read_by_confluents_deserializers_and_by_the_client(registry, topic, format, tmp_path):
    ours, theirs = Registry(RegistrySettings(url=registry)), SchemaRegistryClient({"url": registry})
    predictions = [{"tenant": "t", "id": "1", "rounds": 3} | it for it in PREDICTIONS]
    written = []
    for writer in (PredictionWriter(format, topic, ours) for _ in range(2)):
        await writer.register()
        written.append([value for _, value in writer.write([(b"t", json.dumps(it).encode()) for it in predictions])])
    assert written[0][0] == written[1][0] and theirs.get_versions(f"{topic}-value") == [1]
    assert [await read_prediction(it, ours) for it in written[0]] == [Prediction(**it) for it in predictions]
    context = SerializationContext(topic, "value")
    if format == "protobuf":
        [module] = compile_protobuf(tmp_path, predictions=(SCHEMAS / "predictions.proto").read_text())
        found = [ProtobufDeserializer(module.Prediction)(it, context) for it in written[0]]
        assert (found[0].WhichOneof("prediction"), found[1].extra["lower"]) == ("prediction_number", -1.5)
        assert (found[2].prediction_text, found[3].prediction_texts.values) == ("cat", ["b", "a"])
    else:
        avro = AvroDeserializer(theirs, (SCHEMAS / "predictions.avsc").read_text())
        decode = avro if format == "avro" else JSONDeserializer(None, schema_registry_client=theirs)
        assert [decode(it, context)["prediction"] for it in written[0]] == [it["prediction"] for it in predictions]


async def test_a_subject_that_cannot_take_the_predictions_schema_is_named(registry, topic):
    theirs = SchemaRegistryClient({"url": registry})
    theirs.register_schema(f"{topic}-value", Schema(json.dumps(record("Decision", verdict="string"))))
    theirs.set_compatibility(f"{topic}-value", "FULL")
    with pytest.raises(HedgerowError, match=f"refuses Hedgerow's schema for the subject {topic}-value"):
        await PredictionWriter("avro", topic, Registry(RegistrySettings(url=registry))).register()


EVENTS = [
    ("questions", {"advice": {"a": 0.0, "b": "cat", "c": None, "d": {"cat": 1.0}}, "weight": 0.0}),
    ("questions", {"features": {"x": 1.0}, "series": "s", "horizon": 0}),
    ("labels", {"label": False}),
    ("labels", {"losses": {"a": 0.0}, "revision": 0}),
    ("accesses", {"pages": ["a", "b"]}),
]


@pytest.mark.parametrize("format", ["avro", "protobuf"])
async def test_events_in_the_projects_own_schemas_need_no_fields(registry, topic, format):
    from google.protobuf.json_format import ParseDict

    ours = Registry(RegistrySettings(url=registry))
    for stream, event in EVENTS:
        event = {"tenant": "t", "id": "1"} | event
        if format == "avro":
            value = serializer(registry, topic, json.loads((SCHEMAS / f"{stream}.avsc").read_text()))(event)
        else:
            schema = (SCHEMAS / f"{stream}.proto").read_text()
            given = {"label_boolean" if name == "label" else name: it for name, it in event.items()}
            message = ParseDict(given, parse(format, schema, {}).message_class([0])())
            value = frame(await ours.register(topic, format, schema)) + b"\0" + message.SerializeToString()
        [found], [model] = (
            await events(registry, {"kind": stream}, value),
            [MODELS[k] for k in TOPICS if TOPICS[k] == stream],
        )
        assert model(**found) == model(**event)
