"""The shadows of Redis's policies, and the follower, against a real server."""

import re
import time
from pathlib import Path

import numpy as np
import pytest
from redis.asyncio import Redis as AsyncRedis

from hedgerow import InputError, RedisFollower
from hedgerow.client import Client
from hedgerow.client.redis import POLICIES
from hedgerow.paging.plan import plan_for
from hedgerow.paging.shadows import Shadows
from tests.support import workloads
from tests.support.redis_server import VALUE, read_through, redis_server
from tests.support.server import Server

MANUAL = Path(__file__).parents[2] / "docs" / "paging.md"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("service")) as server:
        yield server


@pytest.fixture(scope="module")
def service(server):
    with Client(server.url) as client:
        client.configure("warm-up", task="paging", policies=POLICIES)
        yield client


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    "trace", [workloads.skewed(40_000, 10_000), workloads.phases(1000, 12_000)], ids=["zipf", "phases"]
)
def test_each_shadow_misses_as_the_server_does(tmp_path, policy, trace):
    with redis_server(tmp_path, policy) as redis:
        times, missed = np.array([(1000 * time.time(), read_through(redis, key)) for key in trace.tolist()], int).T
        shadows = Shadows(plan_for(redis.dbsize(), policies=[policy]))
    shadows.run(trace, times=times)
    assert shadows.total().policies[policy] / len(trace) == pytest.approx(missed.mean(), abs=0.02)


@pytest.mark.slow
def test_following_beats_both_fixed_policies_when_the_workload_changes(tmp_path, service):
    trace, misses = workloads.redis_phases(300), {}
    for policy in POLICIES[:2]:
        with redis_server(tmp_path, policy, 300) as redis:
            misses[policy] = sum(read_through(redis, key) for key in trace.tolist())
    with redis_server(tmp_path, keys=300) as redis, RedisFollower(redis, service, "phases") as follower:
        followed = 0
        for keys in np.array_split(trace, len(trace) // 1000):  # So that a busy machine does not delay the feed.
            followed += sum(read_through(redis, key) for key in keys.tolist())
            follower.flush()
    assert followed < 0.95 * min(misses.values())


def test_it_reports_what_touches_keys_once_the_server_is_full(tmp_path, service):
    with redis_server(tmp_path, "allkeys-lfu") as redis:
        with RedisFollower(redis, service, "shop", interval=1000) as follower:
            redis.set("early", "")
            follower.flush()
            assert "shop" not in [record.tenant for record in service.tenants()]
            assert sum(read_through(redis, f"item/{number}") for number in range(1400)) == 1400
            follower.flush()
            record = service.policy("shop")
            assert (record.accesses, record.miss_ratio, tuple(record.weights)) == (1400, 1, POLICIES)
            assert record.cache_size == pytest.approx(redis.dbsize(), rel=0.1)
            with redis.pipeline() as pipeline:
                replies = (
                    pipeline.set("a", "1").get(b"a").mget("a", "absent").delete("a").get("a").set("a", 2).execute()
                )
            assert replies == [True, b"1", [b"1", None], 1, None, True]
        redis.set("late", VALUE)
        record = service.policy("shop")
        assert (record.accesses, round(record.miss_ratio * record.accesses)) == (1404, 1402)
        assert redis.info()["maxmemory_policy"] == "allkeys-lfu"  # It is too soon to know better.


@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru"])
def test_a_server_that_must_keep_some_keys_is_refused(tmp_path, service, policy):
    with redis_server(tmp_path, policy) as redis, pytest.raises(InputError, match="must be a cache"):
        RedisFollower(redis, service, "store")


def test_an_asynchronous_client_and_a_cluster_are_refused(tmp_path, service):
    with pytest.raises(InputError, match="asyncio"):
        RedisFollower(AsyncRedis(unix_socket_path=str(tmp_path / "unused")), service, "refused")
    with redis_server(tmp_path, clustered=True) as redis, pytest.raises(InputError, match="cluster"):
        RedisFollower(redis, service, "refused")


def test_a_tenant_that_has_learned_something_else_is_left_alone_and_redis_goes_on(tmp_path, service, caplog):
    service.ask("sales", "first", {"a": 1.0})
    with redis_server(tmp_path, keys=10) as redis, RedisFollower(redis, service, "sales"):
        assert sum(read_through(redis, number) for number in range(200)) == 200
    assert "cannot follow the policy feed" in caplog.text
    assert service.record("sales").task == "number"


def test_the_program_in_the_manual(tmp_path, server, service):
    program = re.search(r"```python\n(import redis\n.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    with redis_server(tmp_path) as redis:
        port = redis.get_connection_kwargs()["port"]
        exec(program.replace("Redis()", f"Redis('127.0.0.1', {port})").replace("http://127.0.0.1:8080", server.url))
    assert service.policy("sessions").accesses > 3000


def test_a_flush_whose_reply_is_lost_counts_each_access_once(tmp_path, service):
    class Lossy:
        configure, replies_to_lose = service.configure, 1

        def access(self, *arguments, **options):
            record = service.access(*arguments, **options)
            if self.replies_to_lose:
                self.replies_to_lose -= 1
                raise ConnectionError
            return record

    with (
        redis_server(tmp_path, "allkeys-lru") as redis,
        RedisFollower(redis, Lossy(), "lossy", interval=1000) as follower,
    ):
        for number in range(1400):
            read_through(redis, f"item/{number}")
        time.sleep(1)  # The next access is in another batch.
        redis.set("last", "")
        with pytest.raises(ConnectionError):
            follower.flush()
        follower.flush()
        assert service.policy("lossy").accesses == 1401


def test_it_goes_on_after_its_tenant_was_given_a_budget_in_bytes(tmp_path, service):
    with (
        redis_server(tmp_path, "allkeys-lru") as redis,
        RedisFollower(redis, service, "bytes", interval=1000) as follower,
    ):
        for number in range(1400):
            read_through(redis, f"item/{number}")
        follower.flush()
        service.configure("bytes", force=True, cache_size=None, cache_bytes=10**6, policies=None)
        redis.set("refused", "")
        with pytest.raises(InputError):
            follower.flush()
        redis.set("counted", "")
        follower.flush()
        record = service.policy("bytes")
        assert (record.accesses, tuple(record.weights)) == (1, POLICIES)
