"""What the worker assumes of Faust, aiokafka and the broker beyond their documentation."""

import ast
import asyncio
import time
from pathlib import Path

import psutil
import pytest
from aiokafka.partitioner import murmur2
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from confluent_kafka import Producer
from hypothesis import given, settings
from hypothesis import strategies as st

import hedgerow
from hedgerow.errors import HedgerowError
from hedgerow.events.config import Limits
from hedgerow.runtime.kafka.internals import group as faust_parts
from hedgerow.runtime.kafka.internals.batch_writer import write_batches
from hedgerow.runtime.kafka.internals.errors import RETRIABLE, check
from hedgerow.runtime.kafka.internals.group import Group
from hedgerow.runtime.kafka.internals.records import BATCH_BYTES, read_chunk
from hedgerow.runtime.kafka.internals.transactions import TransactionalProducer
from hedgerow.runtime.kafka.partitioner import shard_of, shards_of
from hedgerow.runtime.kafka.settings import KafkaSettings
from hedgerow.runtime.kafka.topics import Topics
from tests.support.deployment import JAVA


@pytest.fixture
async def topics(site):
    topics = Topics(site.broker, KafkaSettings(prefix=site.prefix), Limits())
    await topics.prepare()
    yield topics
    topics.cluster.connections.close()


@pytest.fixture
def cluster(topics):
    return topics.cluster


async def fenced(cluster, name):
    """A new broker takes a moment to set up its transaction log."""
    for _ in range(100):
        try:
            await (producer := TransactionalProducer(cluster, name)).fence()
            return producer
        except RETRIABLE:
            await asyncio.sleep(0.2)
    raise TimeoutError


def test_nothing_else_reaches_inside_faust_or_aiokafka():
    documented = {"aiokafka", "aiokafka.errors", "aiokafka.partitioner", "aiokafka.structs", "aiokafka.admin"}
    documented |= {"aiokafka.admin.config_resource", "faust", "faust.exceptions", "faust.transport.drivers"}
    documented |= {"aiokafka.abc", "faust.auth"}
    for path in Path(hedgerow.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))) if path.parent.name != "internals" else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = {node.module} if isinstance(node, ast.ImportFrom) else {alias.name for alias in node.names}
                inside = {name for name in names if name.split(".")[0] in ("faust", "mode", "aiokafka")}
                assert inside <= documented, path


@pytest.mark.parametrize(
    ("ours", "overridden"),
    [
        ("_Membership", "on_partitions_assigned verify_event_path"),
        ("_GroupConsumer", "_new_consumer_thread"),
        ("_Transport", "Consumer"),
        ("_SteadyFlow", "suspend clear"),
        ("_Store", "on_rebalance"),
        ("PartitionedTable", "_new_store"),
        ("_Tables", "on_start on_partitions_revoked on_rebalance"),
        ("_App", "BootStrategy flow_control on_rebalance_return _init_fixups _new_transport"),
    ],
)
def test_what_is_overridden_exists(ours, overridden):
    ours = getattr(faust_parts, ours)
    for name in overridden.split():
        assert name in vars(ours) and hasattr(ours.__base__, name)


def test_batches_are_cut_at_the_default_limit_and_a_large_record_goes_alone():
    pairs = [(b"%d" % number, b"v" * 300_000) for number in range(5)] + [(b"big", b"v" * 2**21), (b"gone", None)]
    batches = list(write_batches(pairs, 1234, producer=7, epoch=1, sequence=2**31 - 1))
    assert [count for _, count in batches] == [3, 2, 1, 1]
    assert [len(data) <= BATCH_BYTES for data, _ in batches] == [True, True, False, True]
    chunks = [read_chunk(bytes(data), 0, (), keys=True) for data, _ in batches]
    assert [pair for chunk in chunks for pair in zip(chunk.keys, chunk.values, strict=True)] == pairs


FIELDS = st.none() | st.binary() | st.sampled_from([63, 64, 255, 256, 8192, 65_536]).map(b"x".__mul__)
HEADERS = st.lists(st.tuples(st.text() | st.just("é" * 200), st.binary()), max_size=2)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(FIELDS, FIELDS, HEADERS, st.sampled_from([1, 33])), min_size=1, max_size=4), st.integers(1, 70)
)
def test_a_batch_has_the_bytes_that_aiokafka_would_write(contents, copies):
    records = [(key, value, *headers * repeats) for key, value, headers, repeats in contents] * copies
    done = 0
    for data, count in write_batches(records, 1234, producer=7, epoch=1, sequence=5):
        builder = DefaultRecordBatchBuilder(2, 0, True, 7, 1, 5 + done, 2 * BATCH_BYTES)
        for index, (key, value, *headers) in enumerate(records[done : done + count]):
            builder.append(index, 1234, key, value, headers)
        assert bytes(data) == builder.build() and len(data) <= BATCH_BYTES
        done += count
    assert done == len(records)


def test_a_batch_that_is_cut_off_is_left_for_the_next_fetch_and_a_damaged_one_is_not_read():
    [(data, _)] = write_batches([(b"k", b"one"), (b"k", b"two")], 1234, 7, 1, 0)
    chunk = read_chunk((bytes(data) * 2)[:-3], 1, (), keys=False)
    assert (chunk.values, chunk.offsets, chunk.times, chunk.end) == ([b"two"], [1], [1234], 2)
    with pytest.raises(RETRIABLE):
        read_chunk(bytes(data).replace(b"two", b"too"), 0, (), keys=False)


async def test_a_fetch_of_highly_compressed_batches_is_unpacked_a_part_at_a_time(site, cluster, topics):
    for _ in range(100):
        site.send("questions", b" " * 900_000, site.producer(compression_type="zstd"), partition=0)
    site.flush()
    place = topics.partition("questions", 0)
    chunk = (await cluster.fetch({place: 0}, 0))[place]
    assert 1 <= len(chunk.values) == chunk.end <= 20


async def test_tenants_are_placed_as_the_java_client_places_them(site, topics):
    producer, placed = Producer(site.client | {"partitioner": JAVA}), {}
    for tenant in ["acme", "租户", "a/b", *map(str, range(0, 10**6, 9973))]:
        note = lambda _, record: placed.update({record.key().decode(): record.partition()})  # noqa: E731
        producer.produce(site.topic("labels"), b"", tenant, on_delivery=note)
    producer.flush()
    assert len(placed) > 100 and placed == {tenant: shard_of(tenant, 4) for tenant in placed}


@given(st.lists(st.text()), st.integers(1, 256))
def test_the_hash_is_aiokafkas_for_one_tenant_or_many(tenants, shards):
    expected = [(murmur2(tenant.encode()) & 0x7FFFFFFF) % shards for tenant in tenants]
    assert shards_of(tenants, shards).tolist() == [shard_of(tenant, shards) for tenant in tenants] == expected


async def test_fencing_aborts_the_open_transaction_and_shuts_out_its_producer(site, cluster, topics):
    place, inputs = topics.partition("predictions", 0), topics.partition("questions", 0)
    zombie = await fenced(cluster, site.prefix)
    await zombie.write({place: [(b"k", b"first")]})
    await zombie.commit()
    await zombie.write({place: [(b"k", b"aborted")]})
    await zombie.add_offsets(site.prefix, {inputs: 99}, "")
    chunk = (await cluster.fetch({place: 0}, 0))[place]
    assert chunk.values == [b"first"] and chunk.end == chunk.stable_end < chunk.log_end

    owner = await fenced(cluster, site.prefix)
    chunk = (await cluster.fetch({place: 0}, 0))[place]
    assert chunk.values == [b"first"] and chunk.end == chunk.log_end  # A restore need not wait for anything.
    for attempt in (zombie.commit(), zombie.write({place: [(b"k", b"zombie")]})):
        with pytest.raises(RETRIABLE):
            await attempt
    assert await topics.admin.group_offset(site.prefix, inputs) is None

    last = await owner.write({place: [(b"k", b"x" * 600_000)] * 3 + [(b"k", b"last")]})
    await owner.add_offsets(site.prefix, {inputs: 5}, "note")
    await owner.commit()
    await owner.fence()
    assert await topics.admin.group_offset(site.prefix, inputs) == (5, "note")
    records = list(site.records("predictions"))
    assert [record.value()[:5] for record in records] == [b"first", *[b"xxxxx"] * 3, b"last"]
    assert records[-1].offset() == last[place]
    assert (await cluster.fetch({place: 10**6}, 0)) == {place: None}


async def test_a_write_tells_the_brokers_time_to_a_worker_whose_clock_is_wrong(site, topics, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: 86400.0)
        cluster = Topics(site.broker, KafkaSettings(prefix=site.prefix), Limits()).cluster
        await cluster.connect(10)
        producer = await fenced(cluster, site.prefix)
        await producer.write({topics.partition("changelog", 0): [(b"k", b"v")]})
    assert cluster.clock.now() / 1000 == pytest.approx(time.time(), abs=60)
    cluster.connections.close()


@pytest.mark.slow
async def test_faust_assigns_shards_runs_the_agent_and_neither_fetches_nor_commits_nor_listens(site, cluster, topics):
    site.send("questions", b"not for Faust's own consumer", partition=0)
    site.flush()
    assignments, received = asyncio.Queue(), asyncio.Queue()

    def declare(app, topics):
        app.Table("state", changelog_topic=app.topic(topics.name("changelog")))

        @app.agent(app.topic(topics.name("questions"), topics.name("forwarded")), concurrency=2)
        async def receive(stream):
            async for value in stream:
                received.put_nowait(value)

    def join(name):
        async def assign(shards, was_away):
            assignments.put_nowait((name, len(shards), was_away))

        group = Group(declare, KafkaSettings(prefix=site.prefix), topics, site.folder, assign)
        return group, asyncio.create_task(group.run())

    def listening():
        return {it.laddr for it in psutil.Process().net_connections() if it.status == psutil.CONN_LISTEN}

    async with asyncio.timeout(90):
        before = listening()
        first, running = join("first")
        assert await assignments.get() == ("first", 4, True)
        await first.hand_to_agent(payload := object())
        assert await received.get() is payload
        assert first.table.path(3).is_relative_to(site.folder)
        _, second = join("second")
        assert {await assignments.get(), await assignments.get()} == {("first", 2, False), ("second", 2, True)}
        second.cancel()
        assert await assignments.get() == ("first", 4, False)
        await first.hand_to_agent(payload)
        assert await received.get() is payload
        assert received.empty() and listening() == before
        assert not first._app.consumer._thread._consumer._fetcher._records
        running.cancel()
        await asyncio.wait([running, second])
    assert await topics.admin.group_offset(site.prefix, topics.partition("questions", 0)) is None


def test_error_codes_that_aiokafka_lacks_are_named_and_not_all_are_retried():
    with pytest.raises(RETRIABLE, match="PRODUCER_FENCED in answer to a write"):
        check(90, "a write")
    with pytest.raises(RETRIABLE, match="error code 500"):
        check(500, "a write")
    with pytest.raises(HedgerowError, match="Kafka refused a write: INVALID_RECORD"):
        check(87, "a write")
