"""Topics that are deleted, created again, slow to appear, or set up in unusual ways."""

import asyncio
import math
import signal
from contextlib import nullcontext

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from hedgerow.events.config import Limits
from hedgerow.runtime.kafka.admin import Admin
from hedgerow.runtime.kafka.internals import cluster, metadata
from hedgerow.runtime.kafka.internals.errors import RETRIABLE
from hedgerow.runtime.kafka.internals.transactions import TransactionalProducer
from hedgerow.runtime.kafka.settings import KafkaSettings
from hedgerow.runtime.kafka.table import TablePartition
from hedgerow.runtime.kafka.topics import Topics
from hedgerow.runtime.kafka.transaction import Transaction
from tests.kafka.support import HEDGE, ask, assert_answered_once, delete_topic, total, unready
from tests.support.deployment import until


@pytest.fixture
async def topics(site):
    topics = Topics(site.broker, KafkaSettings(prefix=site.prefix, partitions=1), Limits())
    yield topics
    topics.cluster.connections.close()


def recreate(site, stream):
    delete_topic(site, stream)
    until(lambda: site.topic(stream) not in site.admin.list_topics(timeout=30).topics, "the deletion")
    site.create(stream, partitions=1)
    site.reconnect()


@pytest.mark.slow
def test_an_input_that_is_created_again_and_passes_the_saved_offset_is_read_from_its_start(site):
    site.configure(HEDGE, partitions=1, session_timeout=30)
    worker = site.worker().start().ready()
    ask(site, range(100))
    site.drain()
    worker.process.send_signal(signal.SIGSTOP)
    recreate(site, "questions")
    ask(site, range(100, 250))
    worker.process.send_signal(signal.SIGCONT)
    site.drain()
    assert worker.stop() == 0
    recreate(site, "questions")
    ask(site, range(250, 500))
    worker.start().ready()
    site.drain()
    assert_answered_once(site, range(500))
    assert total(site, "duplicates") == 0
    assert worker.log.read_text().count("reads it from its start") == 2


@pytest.mark.slow
def test_unused_topics_that_are_deleted_are_named_and_created_again_but_not_the_changelog(site):
    site.configure(HEDGE + 'label_timeout = "1s"', partitions=2)
    worker = site.worker().start().ready()
    for stream in ("policies", "accesses"):
        delete_topic(site, stream)
    assert site.prefix in unready(worker, "does not exist")
    ask(site, range(20))
    until(lambda: total(site, "expired") == 20, "answers and expiry", timeout=60, pause=0.5)
    worker.ready()
    assert site.config("policies")["cleanup.policy"] == "compact" and len(site.ends("accesses")) == 2
    delete_topic(site, "changelog")
    unready(worker, "changelog, which holds the state, does not exist")


@pytest.mark.slow
def test_a_limit_that_is_lowered_under_a_running_worker_is_named_until_it_is_raised(site):
    def set_limit(size):
        entry = ConfigEntry("max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET)
        change = ConfigResource("topic", site.topic("predictions"), incremental_configs=[entry])
        site.admin.incremental_alter_configs([change])[change].result()
        until(lambda: site.config("predictions")["max.message.bytes"] == str(size), "the change")

    site.configure(HEDGE, partitions=1)
    worker = site.worker().start().ready()
    set_limit(100)
    ask(site, range(50))
    unready(worker, "predictions needs max.message.bytes of at least")
    set_limit(1_000_000)
    site.drain()
    assert_answered_once(site, range(50))


async def test_a_broker_that_is_slow_to_show_new_topics_is_waited_for(topics, monkeypatch):
    views = [{}] * 4

    def lagging(response):
        brokers, found = metadata.read_metadata(response)
        views.append(found)
        return brokers, views[-3]

    monkeypatch.setattr(cluster, "read_metadata", lagging)
    await topics.prepare()
    assert (topics.shards, topics.cluster.missing) == (1, set())


async def test_a_broker_that_gives_no_topic_ids_will_do(topics, monkeypatch):
    monkeypatch.setattr(metadata.MetadataRequest, "_CLASSES", metadata.MetadataRequest._CLASSES[:-1])
    await topics.prepare()
    assert topics.ids() == {} and topics.count("questions") == 1


async def test_a_changelog_that_keeps_deletions_for_ever_never_makes_a_folder_stale(site, topics, monkeypatch):
    """Redpanda reports -1 for this. Apache Kafka does not take that value, so its answer is changed."""

    async def as_redpanda(self, names, plain=Admin.topic_configs):
        return {name: config | {"delete.retention.ms": "-1"} for name, config in (await plain(self, names)).items()}

    monkeypatch.setattr(Admin, "topic_configs", as_redpanda)
    await topics.prepare()
    assert topics.tombstone_life == math.inf
    state = TablePartition(topics, 0, site.folder / "db")
    for from_scratch in (True, False):
        await opened(state)
        assert state.from_scratch == from_scratch
        state.close()


async def test_a_restore_that_outlasts_the_tombstones_brings_back_nothing_deleted(site, topics, monkeypatch):
    site.create("changelog", partitions=1, cleanup_policy="compact", delete_retention_ms=0)
    await topics.prepare()
    state = TablePartition(topics, 0, site.folder / "db")
    await opened(state)
    for changes in ({b"kept": b"1", b"deleted": b"2"}, {b"deleted": None}):
        state.log_changes(changes, transaction := state.begin())
        await transaction.commit()
    state.close(damaged=True)
    readings = []

    async def compacted_meanwhile(starts, *arguments, fetch=topics.cluster.fetch):
        """The first reading sees the value and not its tombstone. Later ones see neither."""
        chunks = await fetch(starts, *arguments)
        readings.extend(start for start in starts.values() if start == 0)
        for chunk in chunks.values():
            kept = [
                it
                for it in zip(chunk.keys, chunk.values, strict=True)
                if it[0] != b"deleted" or (it[1] and len(readings) == 1)
            ]
            chunk.keys, chunk.values = [key for key, _ in kept], [value for _, value in kept]
        return chunks

    monkeypatch.setattr(topics.cluster, "fetch", compacted_meanwhile)
    await opened(state)
    assert (state.store.get(b"kept"), state.store.get(b"deleted")) == (b"1", None)
    state.close()


@pytest.mark.parametrize("released", [False, True])
async def test_a_new_owner_fences_the_last_writer_unless_it_released_the_shard(site, topics, released):
    await topics.prepare()
    old, new = (TablePartition(topics, 0, site.folder / name) for name in ("old", "new"))
    await opened(old)  # The broker's transaction log is now set up.
    old.close()
    await (writer := TransactionalProducer(topics.cluster, f"{site.prefix}.worker")).fence()
    await opened(old, writer.id)
    old.position.writer = "" if released else writer.id
    old.log_changes({b"committed": b"1"}, transaction := Transaction(topics, writer))
    await transaction.commit()
    await writer.write({topics.partition("predictions" if released else "changelog", 0): [(b"open", b"2")]})

    await opened(new, "another")
    assert (new.store.get(b"committed"), new.store.get(b"open"), new.position.writer) == (b"1", None, "another")
    with nullcontext() if released else pytest.raises(RETRIABLE):
        await writer.commit()
    for state in (old, new):
        state.close()


async def opened(state, writer=""):
    """A new broker takes a moment to set up its transaction log."""
    for _ in range(100):
        try:
            return await state.open(writer, lambda left: None)
        except RETRIABLE:
            state.close()
            await asyncio.sleep(0.2)
    raise TimeoutError
