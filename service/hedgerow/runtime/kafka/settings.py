"""The `[kafka]` table of the settings file."""

from pydantic import Field, PositiveInt

from hedgerow.events.base import Duration
from hedgerow.runtime.kafka.security import KafkaSecurity


class KafkaSettings(KafkaSecurity):
    """How to reach Kafka, and how to lay out the topics."""

    prefix: str = Field(
        "hedgerow",
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$",
        description="Starts the name of every topic, and names the consumer group.",
    )
    partitions: int | None = Field(
        None,
        ge=1,
        le=256,
        description="Shards of the state, and so the most workers. Fixed at the first start. "
        "By default as many as an existing questions topic has, or else 4.",
    )
    replication: PositiveInt | None = Field(
        None, description="Replicas of each topic that is created. By default 3, or every broker if there are fewer."
    )
    connect_timeout: Duration = Field(10, description="How long a starting worker waits for the broker.")
    session_timeout: Duration = Field(10, ge=1, description="The silence after which a worker's partitions move.")
    linger: Duration = Field(
        0.01, le=1, description="The least time between one partition's transactions. More saves CPU and adds latency."
    )
