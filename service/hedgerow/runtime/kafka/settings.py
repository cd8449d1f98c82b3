"""The `[kafka]` table of the settings file."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from hedgerow.events.base import Duration
from hedgerow.events.inputs import TOPICS
from hedgerow.runtime.kafka.foreign.settings import InputSettings
from hedgerow.runtime.kafka.formats.settings import OutputSettings, RegistrySettings
from hedgerow.runtime.kafka.security import KafkaSecurity

OUTPUTS = ("predictions", "regret", "policies", "rejected")
STREAMS = ("changelog", *TOPICS.values(), *OUTPUTS, "forwarded", "calls")
"""The service's own topics."""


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
        0.01, le=1, description="The least time between a worker's transactions. More saves CPU and adds latency."
    )
    inputs: list[InputSettings] = Field([], description="Foreign topics, and how their records become events.")
    outputs: OutputSettings = Field(default_factory=OutputSettings)
    registry: RegistrySettings | None = None
    headers: list[Annotated[str, Field(min_length=1, max_length=256)]] = Field(
        ["traceparent"], max_length=64, description="The headers that pass from a question to its prediction."
    )

    def secrets(self) -> list[str]:
        return super().secrets() + (self.registry.secrets() if self.registry else [])

    def topic(self, stream: str) -> str:
        """The name of one of the service's own topics."""
        return (stream in OUTPUTS and getattr(self.outputs, stream)) or f"{self.prefix}.{stream}"

    def inputs_by_topic(self) -> dict[str, list[InputSettings]]:
        return {it.topic: [other for other in self.inputs if other.topic == it.topic] for it in self.inputs}

    @model_validator(mode="after")
    def _topics_agree(self) -> Self:
        names = [*map(self.topic, STREAMS), *self.inputs_by_topic()]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"the topic {twice} has two uses among the inputs, the outputs and Hedgerow's own topics")
        for topic, inputs in self.inputs_by_topic().items():
            if not all(it.filter for it in inputs[:-1]):
                raise ValueError(f"a record goes to one input, so each input of {topic} but the last needs a filter")
            if len({(it.format, it.key_format, it.start) for it in inputs}) > 1:
                raise ValueError(f"the inputs of {topic} must have the same format, key_format and start")
        formats = {self.outputs.predictions_format, *(it.format or "json" for it in self.inputs)}
        if self.registry is None and (framed := sorted(formats - {"json"})):
            raise ValueError(f"the format {framed[0]} needs a [kafka.registry]")
        if any(name.startswith("hedgerow-") for name in self.headers):
            raise ValueError("headers: names that start with hedgerow- are Hedgerow's own")
        return self
