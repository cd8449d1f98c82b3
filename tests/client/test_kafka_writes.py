"""The Kafka client against a broker alone, with no worker."""

import asyncio

import pytest

from hedgerow import HedgerowError, InputError
from hedgerow.client import AsyncKafkaClient, KafkaClient, KafkaSettings, Kind
from tests.support.broker import local_broker, or_skip
from tests.support.deployment import Deployment, until
from tests.support.services import question


@pytest.fixture
def site(broker, tmp_path):
    with Deployment(broker, tmp_path) as site:
        yield site


def ids(site):
    return [event["id"] for event in site.read("questions")]


@pytest.mark.parametrize("limit", [20_000, 1_000_000])
@pytest.mark.slow
def test_an_oversized_event_fails_alone(site, limit):
    site.create("questions", partitions=1, max_message_bytes=limit)
    large = question("acme", "large") | {"padding": "x" * limit}
    small = [question("acme", id) for id in range(3000)]
    with KafkaClient(site.broker, KafkaSettings(prefix=site.prefix)) as client:
        client.ask("acme", "first", {"a": 1})
        with pytest.raises(InputError, match=r"'large' of the tenant 'acme'.*so are 1 more") as refused:
            client.send(Kind.QUESTION, [*small[:1000], large, *small[1000:], large])
        client.ask("acme", "last", {"a": 1})
    assert refused.value.reason == "limit"
    assert ids(site) == ["first", *range(3000), "last"]


async def test_calls_that_are_under_way_survive_an_oversized_event(site):
    site.create("questions", max_message_bytes=20_000)
    sizes = {20: 30_000, 21: 30_000, 70: 110_000_000}
    async with AsyncKafkaClient(site.broker, KafkaSettings(prefix=site.prefix)) as client:
        asking = (client.ask(f"shop-{id % 9}", id, {"a": 1}, meta="x" * sizes.get(id, 1)) for id in range(100))
        outcomes = await asyncio.gather(*asking, return_exceptions=True)
    assert {id: type(it) for id, it in enumerate(outcomes) if it} == dict.fromkeys(sizes, InputError)
    written = ids(site)
    for tenant in range(9):
        assert [id for id in written if id % 9 == tenant] == [id for id in range(tenant, 100, 9) if id not in sizes]


def test_every_keyword_is_written_as_the_field_of_its_name(site):
    site.create("questions", "labels", "control")
    with KafkaClient(site.broker, KafkaSettings(prefix=site.prefix)) as client:
        client.ask("acme", 1, {"a": 1}, weight=0, meta={"order": [7]})
        client.label("acme", 1, False, revision=2)
        client.label("acme", 2, reward=0, action="a", propensity=0.5)
        client.configure("acme", task="classes", force=True)
        client.retire("acme", "gbm")
    assert site.read("questions") == [question("acme", 1, a=1) | {"weight": 0, "meta": {"order": [7]}}]
    assert site.read("labels") == [
        {"tenant": "acme", "id": 1, "label": False, "revision": 2},
        {"tenant": "acme", "id": 2, "reward": 0, "action": "a", "propensity": 0.5},
    ]
    configure, retire = site.read("control")
    assert (configure["settings"], configure["force"]) == ({"task": "classes"}, True)
    assert (retire["action"], retire["experts"]) == ("retire", ["gbm"])


@pytest.mark.slow
@pytest.mark.kafka
async def test_no_topic_is_created_on_a_broker_that_creates_them_on_request(tmp_path):
    creating = local_broker(quick=True, settings={"auto.create.topics.enable": "true"})
    with or_skip(), creating as node, Deployment(node.address, tmp_path) as site:

        def topics():
            return {name for name in site.admin.list_topics(timeout=30).topics if site.prefix in name}

        async with AsyncKafkaClient(node.address, KafkaSettings(prefix=site.prefix, connect_timeout=3)) as client:
            with pytest.raises(HedgerowError, match="there is no topic"):
                await client.ask("acme", 1, {"a": 1})
            with pytest.raises(HedgerowError, match="there is no topic"):
                await anext(client.predictions())
            assert topics() == set()

            worker = site.worker().start().ready()
            await client.ask("acme", 1, {"a": 1})
            answers = client.predictions(idle=5)
            until(lambda: site.read("predictions"), "the answer")
            assert (await anext(answers)).prediction == 1
            assert len(site.ends("questions")) == len(site.ends("changelog")) == 4

            worker.kill()  # Nor does a client that is connected bring back a topic that was deleted.
            for deletion in site.admin.delete_topics([site.topic("predictions")]).values():
                deletion.result()
            assert [answer async for answer in answers] == []
            assert site.topic("predictions") not in topics()
