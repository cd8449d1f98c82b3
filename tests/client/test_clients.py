import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count

import aiohttp
import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Proxy

from hedgerow import HedgerowError, InputError
from hedgerow.client import AsyncClient, AsyncKafkaClient, Client, ConflictError, KafkaClient, Kind, UnavailableError
from hedgerow.events.inputs import Label
from hedgerow.events.outputs import Prediction
from hedgerow.events.replies import Refusal
from hedgerow.runtime.kafka.settings import KafkaSettings
from tests.support.broker import free_port
from tests.support.services import ACME, ADMIN, label, question
from tests.support.services import embedded as embedded
from tests.support.services import tenant as tenant
from tests.support.services import worker as worker


@pytest.fixture
def client(embedded):
    with Client(embedded.url, ADMIN) as client:
        yield client


@pytest.mark.parametrize("name", ["..", "a/b?c=%2F+ #", "租户"])
def test_every_call(client, name):
    assert client.configure(name, learner="hedge", window=9)["window"] == client.settings(name)["window"] == 9
    assert client.ask(name, name, {"a": np.float32(1), "b": np.int64(0)}).prediction == 0.5
    assert client.question(name, name).state == "pending"
    assert client.label(name, name, np.float64(1)).status == "applied"
    assert client.history(name)[-1] == client.record(name) == next(client.tenants(name))
    snapshot = client.export(name)
    client.reset(name)
    client.restore(name, snapshot)
    assert client.record(name).rounds == 1
    with pytest.raises(InputError, match="label") as refused:
        client.label(name, name, 0)
    assert refused.value.reason == client.rejections(name)[0].reason == client.rejections()[0].reason
    client.delete(name)
    assert client.access(name, np.arange(5)) == client.policy(name)
    client.delete(name)


def test_accesses_with_sizes(client, tenant):
    client.configure(tenant, task="paging", cache_bytes=100, objective="bytes", policies=["LRU"])
    record = client.access(tenant, list("abab"), sizes=np.array([60, 30, 60, 50]), access_time="2027-01-01T00:00Z")
    assert (record.miss_ratio, record.byte_miss_ratio, record.miss_ratio_curve[-1].size) == (0.75, 0.7, 400)


def test_weights_meta_and_conflicts(client, tenant):
    answer = client.ask(tenant, 1, {"a": 1, "b": 0}, weight=8, meta={"order": [7]})
    assert (answer.prediction, answer.meta) == (0.5, {"order": [7]})
    with pytest.raises(ConflictError) as refused:
        client.ask(tenant, 1, {"a": 0, "b": 0})
    assert (refused.value.reason, refused.value.prediction) == ("conflicting_question", 0.5)
    assert client.ask_many([question(tenant, 1, a=0, b=0)])[0].prediction == 0.5
    client.label(tenant, 1, 1)
    assert client.record(tenant).loss == 8 * 0.25


def test_a_question_that_waits_for_other_experts_gets_a_receipt(client, tenant):
    client.configure(tenant, experts=["a", "b"], advice_wait="1h", label_hold="1h")
    assert client.ask(tenant, 1, {"a": 1}).status == "waiting"
    assert client.ask_many([question(tenant, 2, a=1)])[0].status == "waiting"
    assert client.ask(tenant, 1, {"b": 0}).prediction == 0.5
    assert [client.label(tenant, 1, truth, revision=truth).status for truth in (0, 1)] == ["held", "held"]


def test_routing_by_features_rewards_and_logged_actions(client, tenant):
    client.configure(tenant, task="choice", learner="auto")
    for id, told in enumerate([{"reward": 3}, {"loss": -1, "action": "a", "propensity": 0.5}]):
        answer = client.ask(tenant, id, {"a": 1, "b": 1}, features={"country": "fr", "hour": np.int64(id)})
        assert answer.probabilities.keys() == {"a", "b"}
        assert client.label(tenant, id, **told).status == "applied"
    client.ask(tenant, 2, {"a": 1, "b": 1})
    with pytest.raises(InputError, match="action"):
        client.label(tenant, 2, reward=1, action="c", propensity=0.5)
    record = client.record(tenant)
    assert (record.rounds, record.estimated, record.bound) == (2, True, None)


def test_retiring_and_forcing(client, tenant):
    client.ask(tenant, 1, {"gbm": 1, "rules": 0}, target_time=datetime(2100, 1, 1, tzinfo=UTC))
    assert client.question(tenant, 1).until > datetime(2100, 1, 1, tzinfo=UTC).timestamp() * 1000
    client.retire(tenant, "rules")
    assert list(client.record(tenant).weights) == ["gbm"]
    snapshot = client.export(tenant)
    with pytest.raises(InputError) as refused:
        client.configure(tenant, task="classes")
    assert refused.value.reason == "needs_force"
    assert client.configure(tenant, task="classes", force=True)["task"] == "classes"
    client.ask(tenant, 2, {"gbm": "cat"})
    with pytest.raises(InputError) as refused:
        client.restore(tenant, snapshot)
    assert refused.value.reason == "needs_force"
    client.restore(tenant, snapshot, force=True)
    assert client.record(tenant).task == "number"


def test_lists_are_cut_to_the_limits_and_bad_events_fail_alone(client, tenant):
    bad = [b"{", b"[", b"[1]", b"", b"{},{}", question(tenant, "nan", a=np.nan), question(tenant, "x" * 9_000_000)]
    events = [question(tenant, id) for id in range(2500)]
    results = client.ask_many([*events[:7], *bad, *events[7:]])
    assert [type(result) for result in results] == [Prediction] * 7 + [Refusal] * 7 + [Prediction] * 2493
    assert client.label_many([Label(tenant=tenant, id=3, label=1)])[0].status == "applied"
    assert client.record(tenant).pending == 2499


def test_tenants_come_page_after_page(client, tenant):
    names = sorted(f"{tenant}{n}" for n in range(1100))
    client.ask_many(question(name, 1) for name in names)
    assert [record.tenant for record in client.tenants(tenant)] == names


def test_pages_of_wide_tenants_are_shorter(client, embedded, tenant):
    names, advice = [f"{tenant}{n:02}" for n in range(15)], dict.fromkeys(map(str, range(4000)), 1)
    client.ask_many(question(name, 1, **advice) for name in names)
    assert embedded.call("GET", f"/v1/tenants?prefix={tenant}").body["next"] == names[12]
    assert [record.tenant for record in client.tenants(tenant)] == names


def test_the_key_comes_from_the_environment(embedded, monkeypatch, tenant):
    monkeypatch.setenv("HEDGEROW_API_KEY", ACME)
    with Client(embedded.url) as client, pytest.raises(InputError) as refused:
        client.ask_many([question("acme", 1), question(tenant, 1)])
    assert refused.value.reason == "forbidden"


async def test_retries_count_once_when_replies_are_lost(embedded, tenant):
    """Every request is carried out three times. After a control event's first, another client's event gets in."""
    attempts, others = count(), count()

    async def lossy(request):
        body, attempt = await request.read(), next(attempts) % 3
        async with aiohttp.request(
            request.method, embedded.url + request.path_qs, data=body, headers=request.headers
        ) as response:
            content = await response.read()
        if attempt == 0:
            if request.path.endswith(("reset", "control")):
                embedded.call("POST", "/v1/questions", question(tenant, f"other {next(others)}"))
            request.transport.abort()
        return web.Response(status=503) if attempt < 2 else web.Response(body=content, status=response.status)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", lossy)
    async with Proxy(app) as proxy, AsyncClient(str(proxy.make_url("")), ADMIN) as client:
        await client.ask(tenant, 1, {"a": 1})
        await client.label(tenant, 1, 1)
        assert (await client.record(tenant)).rounds == 1
        await client.reset(tenant)
        assert (await client.record(tenant)).pending == 1
        await client.send(Kind.CONTROL, [{"tenant": tenant, "action": "reset"}])
        assert (await client.record(tenant)).pending == 1
        await client.delete(tenant)
        assert (await client.access(tenant, [1, 2])).accesses == 2


def test_a_service_that_is_away():
    address = f"127.0.0.1:{free_port()}"
    for client in (Client(address, patience=0.2), KafkaClient(address)):
        with client, pytest.raises(UnavailableError, match=address):
            client.reset("acme")


async def test_the_blocking_client_works_in_a_running_loop_and_from_threads(client, tenant):
    with ThreadPoolExecutor(8) as pool:
        ids = [answer.id for answer in pool.map(lambda id: client.ask(tenant, id, {"a": 1}), range(50))]
    assert ids == [str(id) for id in range(50)]
    client.close()
    assert client.record(tenant).questions == 50


SCRIPT = """
import os, sys
from hedgerow.client import Client
client = Client(sys.argv[1])
client.ask(sys.argv[2], "before", {"a": 1})
child = os.fork()
client.ask(sys.argv[2], child, {"a": 1})
if child:
    os.wait()
    print(client.record(sys.argv[2]).questions, "numba" in sys.modules)
"""


def test_a_script_may_fork_and_need_not_close(embedded, tenant):
    command, env = [sys.executable, "-c", SCRIPT, embedded.url, tenant], os.environ | {"HEDGEROW_API_KEY": ADMIN}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=100)
    assert (done.stdout, done.stderr) == ("3 False\n", "")


@pytest.mark.slow
def test_over_kafka(worker, broker, tenant):
    settings, names = KafkaSettings(prefix=worker.deployment.prefix), [f"{tenant}-{n}" for n in range(8)]
    with KafkaClient(broker, settings) as client:
        client.configure(tenant, learner="hedge")
        client.ask(tenant, "q", {"a": 1, "b": 0})
        assert next(it for it in client.predictions() if it.tenant == tenant).prediction == 0.5
        client.label(tenant, "q", 1)
        assert next(it for it in client.records() if it.tenant == tenant and it.rounds).learner == "hedge"
        client.send(Kind.QUESTION, (question(names[id % 8], id, **{"x" * 250: id}) for id in range(10_000)))
        client.send(Kind.LABEL, [b"\xff", label(tenant, "x" * 2_000_000)])
        worker.deployment.drain()
        assert sorted(it.reason for it in client.rejections(idle=1)) == ["limit", "malformed"]
    answers = [it["prediction"] for it in worker.deployment.read("predictions") if it["tenant"] == names[3]]
    assert answers == list(range(3, 10_000, 8))
    assert not any(b"advice" in (record.value() or b"") for record in worker.deployment.records("forwarded"))


def test_accesses_with_sizes_over_kafka(worker, broker, tenant):
    with KafkaClient(broker, KafkaSettings(prefix=worker.deployment.prefix)) as client:
        client.configure(tenant, task="paging", cache_bytes=100, objective="bytes", policies=["LRU"])
        worker.deployment.drain()
        client.access(tenant, list("abab"), sizes=np.array([60, 30, 60, 50]), access_time="2027-01-01T00:00Z")
        record = next(it for it in client.policies(idle=30) if it.tenant == tenant and it.accesses)
    assert (record.miss_ratio, record.byte_miss_ratio, record.cache_bytes) == (0.75, 0.7, 100)


def test_events_of_several_kinds_keep_their_order(worker, broker, tenant):
    def stream(name):
        yield Kind.CONTROL, {"tenant": name, "action": "configure", "settings": {"learner": "hedge"}}
        for id in range(50):
            yield from [(Kind.QUESTION, question(name, id)), (Kind.LABEL, label(name, id))]

    with (
        KafkaClient(broker, KafkaSettings(prefix=worker.deployment.prefix)) as kafka,
        Client(worker.url, ADMIN) as http,
    ):
        kafka.send_in_order(stream(tenant))
        replies = http.send_in_order(stream(tenant + "-http"))
    worker.deployment.drain()
    answers = [it for it in worker.deployment.read("predictions") if it["tenant"] == tenant]
    assert [it["rounds"] for it in answers] == [it["rounds"] for it in replies[1::2]] == list(range(50))


def test_a_truth_over_kafka(worker, broker, tenant):
    about = {"series": "north", "target_time": "2024-05-02"}
    with KafkaClient(broker, KafkaSettings(prefix=worker.deployment.prefix)) as client:
        client.ask(tenant, advice={"a": 1, "b": 0}, horizon=2, **about)
        client.label(tenant, label=1, **about)
        client.ask(tenant, "late", {"a": 1, "b": 0}, horizon=1, **about)
        assert next(it for it in client.records() if it.tenant == tenant and it.rounds == 2).best_expert == "a"


@pytest.mark.slow
async def test_over_kafka_async(worker, broker, tenant):
    async with AsyncKafkaClient(broker, KafkaSettings(prefix=worker.deployment.prefix)) as client:
        await asyncio.gather(*(client.ask(tenant, id, {"a": id}) for id in range(20)))
        await asyncio.to_thread(worker.deployment.drain)
        assert [it.prediction async for it in client.predictions(idle=1) if it.tenant == tenant] == list(range(20))
    async with AsyncKafkaClient(broker, KafkaSettings(prefix="absent", connect_timeout=1)) as client:
        with pytest.raises(HedgerowError, match=r"no topic absent\.questions"):
            await client.ask(tenant, 1, {"a": 1})
        with pytest.raises(HedgerowError, match=r"no topic absent\.predictions"):
            await anext(client.predictions())


def test_forecasts_need_no_ids(client, tenant):
    about = {"series": "north", "target_time": datetime(2024, 5, 2, tzinfo=UTC)}
    answers = [client.ask(tenant, advice={"a": 1, "b": 3}, horizon=horizon, **about) for horizon in (2, 1)]
    assert [(it.series, it.horizon) for it in answers] == [("north", 2), ("north", 1)]
    assert [client.label(tenant, label=1, **about).status for _ in range(2)] == ["applied", "duplicate"]
    assert [client.question(tenant, it.id).state for it in answers] == ["labelled"] * 2
