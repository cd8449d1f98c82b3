"""Where a shard starts to read a foreign topic that it has not read before."""

import logging
from typing import TYPE_CHECKING

from aiokafka.structs import TopicPartition

from hedgerow.errors import HedgerowError
from hedgerow.runtime.kafka.topics import Topics

if TYPE_CHECKING:
    from hedgerow.runtime.kafka.table import Position

log = logging.getLogger(__name__)

REMEMBERED = 3_600_000  # Milliseconds for which a shard keeps its offsets in a topic that has left the settings.


async def take_up_inputs(position: "Position", topics: Topics, shard: int, *, is_new: bool) -> None:
    """Bring a position in line with the settings. `is_new` says that the shard has never run.

    In a service that has run, a topic's old records would ask again what was answered and forgotten long ago. So by
    default it is read from its end. The offsets in a topic that is removed are kept for a while, since a shard may
    move between workers with old and new settings.
    """
    now = topics.cluster.clock.now()
    for topic, removed in list(position.inputs.items()):
        if removed and now - removed > REMEMBERED:
            del position.inputs[topic]
            position.topic_ids.pop(topic, None)
            position.sources = [source for source in position.sources if source[0] != topic]
        else:
            position.inputs[topic] = 0 if topic in topics.foreign else removed or now
    for topic in topics.foreign.keys() - position.inputs.keys():
        start = topics.foreign[topic].settings.start or ("earliest" if is_new else "latest")
        if own := [it for it in topics.inputs(shard) if it.topic == topic]:  # One that comes later is read whole.
            if isinstance(start, str):
                ranges = [await topics.cluster.log_range(it) for it in own]
                offsets = [it.start if start == "earliest" else it.stop for it in ranges]
            else:
                offsets = await _committed(topics, start.group, own)
            position.sources += [(topic, it.partition, offset, 0) for it, offset in zip(own, offsets, strict=True)]
            starts = ", ".join(f"{it.partition} at {offset}" for it, offset in zip(own, offsets, strict=True))
            log.info("shard %d starts to read %s: partition %s", shard, topic, starts)
        position.inputs[topic] = 0


async def _committed(topics: Topics, group: str, partitions: list[TopicPartition]) -> list[int]:
    """A partition that the group has never read is read whole. If that holds for all, the name is likely wrong."""
    found = [await topics.admin.group_offset(group, it) for it in partitions]
    if not any(found):
        topic = partitions[0].topic
        for number in topics.cluster.topics[topic].leaders:
            if await topics.admin.group_offset(group, TopicPartition(topic, number)):
                break
        else:
            raise HedgerowError(f"{topic} is to be read from the offsets of the group {group}, which has none for it")
    return [it.offset if it else 0 for it in found]
