"""The Metadata request at version 10, which aiokafka lacks. It is the first to give each topic's id.

The id is how a topic that was deleted and created again is told from the one that had its name.
"""

from io import BytesIO
from typing import Any, NamedTuple

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4, MetadataRequest_v5
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Schema, TaggedFields
from aiokafka.structs import BrokerMetadata

from hedgerow.runtime.kafka.internals.errors import check, name_of

_NO_ID = bytes(16)


class TopicMetadata(NamedTuple):
    id: bytes | None
    """None if the broker is too old to give one."""
    leaders: dict[int, int]
    """By partition. It is -1 where there is none."""


class _Uuid:
    @staticmethod
    def encode(value: bytes) -> bytes:
        return value

    @staticmethod
    def decode(data: BytesIO) -> bytes:
        return data.read(len(_NO_ID))


_TEXT, _NODES, _TAGS = CompactString("utf-8"), CompactArray(Int32), ("tags", TaggedFields)
_BROKERS = CompactArray(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)
_PARTITIONS = CompactArray(
    ("error_code", Int16),
    ("partition", Int32),
    ("leader", Int32),
    ("leader_epoch", Int32),
    ("replicas", _NODES),
    ("isr", _NODES),
    ("offline_replicas", _NODES),
    _TAGS,
)
_TOPICS = CompactArray(
    ("error_code", Int16),
    ("topic", _TEXT),
    ("topic_id", _Uuid),
    ("is_internal", Boolean),
    ("partitions", _PARTITIONS),
    ("authorized_operations", Int32),
    _TAGS,
)


class _Response10(Response):
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", _BROKERS),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", _TOPICS),
        ("authorized_operations", Int32),
        _TAGS,
    )


class _Request10(RequestStruct):
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _Response10
    SCHEMA = Schema(
        ("topics", CompactArray(("topic_id", _Uuid), ("topic", _TEXT), _TAGS)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
        _TAGS,
    )


class MetadataRequest(Request[MetadataRequest_v4 | MetadataRequest_v5 | _Request10]):
    """It never makes a broker create a topic."""

    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self._topics = topics

    def build(self, version: Any) -> Any:
        if version is _Request10:
            return _Request10([(_NO_ID, topic, {}) for topic in self._topics], False, False, False, {})
        return version(self._topics, False)


def read_metadata(response: Any) -> tuple[dict[int, BrokerMetadata], dict[str, TopicMetadata]]:
    """The live brokers by id, and those of the topics that exist."""
    topics = {}
    for code, topic, *rest in response.topics:
        if name_of(code) not in ("UNKNOWN_TOPIC_OR_PARTITION", "LEADER_NOT_AVAILABLE"):
            acl = f"Describe on the topic {topic}, which comes with Read or Write"
            check(code, f"a request to describe {topic}", topic=acl)
            id, partitions = (rest[0], rest[2]) if isinstance(response, _Response10) else (_NO_ID, rest[1])
            if leaders := {partition: leader for _, partition, leader, *_ in partitions}:
                topics[topic] = TopicMetadata(None if id == _NO_ID else id, leaders)
    return {broker[0]: BrokerMetadata(*broker[:4]) for broker in response.brokers}, topics
