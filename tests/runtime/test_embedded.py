import asyncio
import json
import shutil
from contextlib import suppress
from types import SimpleNamespace

import pytest

from hedgerow.engine.core import Engine
from hedgerow.events.config import EngineConfig
from hedgerow.events.inputs import Kind
from hedgerow.runtime.backend import UnavailableError
from hedgerow.runtime.embedded import Embedded
from hedgerow.runtime.queries import Query
from hedgerow.runtime.rocks import RocksStore, StorageError
from tests.support.services import question

CONFIG = EngineConfig(defaults={"learner": "adahedge"})


@pytest.fixture
async def backend(tmp_path):
    async with Embedded(tmp_path, CONFIG) as backend:
        yield backend


def ask(backend, tenant, *ids):
    return backend.submit(Kind.QUESTION, [(tenant, json.dumps(question(tenant, id)).encode()) for id in ids])


async def questions_of(backend, tenant):
    [record] = await backend.query(Query("record", tenant))
    return record and record["questions"]


async def test_concurrent_requests_share_one_synced_write(backend, monkeypatch):
    writes, write = [], RocksStore.write
    monkeypatch.setattr(RocksStore, "write", lambda *given, sync: writes.append(sync) or write(*given, sync=sync))
    replies = await asyncio.gather(*(ask(backend, f"t{id % 5}", id) for id in range(64)))
    assert [json.loads(reply.body)["id"] for [reply] in replies] == [str(id) for id in range(64)]
    assert writes == [True]


async def test_a_crowd_after_a_lone_client_shares_its_writes_again(backend):
    batches = []
    backend.observers.append(SimpleNamespace(committed=lambda _, times, now: batches.append(times)))
    for id in range(3):
        assert [reply.status for reply in await ask(backend, "acme", id)] == ["answered"]
        await asyncio.sleep(0.001)
    for first in (100, 200):
        await asyncio.gather(*(ask(backend, "acme", id) for id in range(first, first + 64)))
        await asyncio.sleep(0.001)
    assert [len(times) for times in batches if times] == [1, 1, 1, 1, 63, 64]


async def test_a_long_queue_delays_only_its_own_tenant(backend):
    flood = [asyncio.create_task(ask(backend, "flood", *range(start, start + 1000))) for start in range(0, 20000, 1000)]
    await asyncio.create_task(ask(backend, "quiet", 1))
    assert sum(task.done() for task in flood) <= 4
    await asyncio.gather(*flood)
    assert await questions_of(backend, "flood") == 20000


async def test_a_failed_write_is_not_acknowledged_and_leaves_nothing(backend, monkeypatch):
    def fail(*_, **__):
        raise StorageError("no space left")

    await ask(backend, "acme", 1)
    with monkeypatch.context() as patch:
        patch.setattr(RocksStore, "write", fail)
        with pytest.raises(UnavailableError):
            await ask(backend, "acme", 2)
        assert await questions_of(backend, "acme") == 1
        patch.setattr(RocksStore, "__init__", fail)
        with pytest.raises(UnavailableError):
            await ask(backend, "acme", 2)
        assert not backend.ready
    while not backend.ready:
        await asyncio.sleep(0.05)
    assert [reply.status for reply in await ask(backend, "acme", 1, 2)] == ["duplicate", "answered"]
    assert backend.stats.statuses["answered"] == 2


async def test_a_request_that_breaks_the_engine_fails_alone(backend, monkeypatch):
    process = Engine.process

    def brittle(engine, events, *rest, **more):
        result = process(engine, events, *rest, **more)
        if any(b"poison" in value for value in events.inputs.values):
            raise ZeroDivisionError
        return result

    monkeypatch.setattr(Engine, "process", brittle)
    names = ("a", "poison", "b")
    a, poison, b = await asyncio.gather(*(ask(backend, name, 1) for name in names), return_exceptions=True)
    assert (a[0].status, type(poison), b[0].status) == ("answered", ZeroDivisionError, "answered")
    assert [await questions_of(backend, name) for name in names] == [1, None, 1]


async def test_leaving_commits_what_is_queued(tmp_path):
    async with Embedded(tmp_path, CONFIG) as backend:
        waiting = asyncio.create_task(ask(backend, "acme", 1, 2))
        await asyncio.sleep(0)
    assert len(await waiting) == 2
    with pytest.raises(UnavailableError):
        await ask(backend, "acme", 3)
    async with Embedded(tmp_path, CONFIG) as backend:
        assert await questions_of(backend, "acme") == 2


async def test_a_deleted_tenant_leaves_the_files_even_after_a_crash(tmp_path):
    def on_disk():
        with suppress(FileNotFoundError):
            return any(b"private-" in file.read_bytes() for file in (tmp_path / "embedded").iterdir())
        return True

    async with Embedded(tmp_path / "before", CONFIG) as backend:
        await ask(backend, "other", 1)
        await backend.submit(Kind.QUESTION, [("", b'{"tenant":"private-name","id":1,"advice":{"private-expert":1}}')])
        await backend.submit(Kind.LABEL, [("", b'{"tenant":"private-name","id":"private-id","label":1}')])
        await backend.submit(Kind.CONTROL, [("", b'{"tenant":"private-name","action":"delete"}')])
        shutil.copytree(tmp_path / "before" / "embedded", tmp_path / "embedded")
    assert on_disk()
    async with Embedded(tmp_path, CONFIG) as backend, asyncio.timeout(30):
        while on_disk():
            await asyncio.sleep(0.1)
        assert await questions_of(backend, "other") == 1
