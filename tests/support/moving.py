"""Engines in memory as one service with several shards, which can be backed up and restored."""

import asyncio
import io
from pathlib import Path

from hedgerow.runtime import backups, restores
from hedgerow.runtime.backend import Layout
from hedgerow.runtime.kafka.partitioner import shard_of
from tests.support.driving import START, Driver


class Shards:
    """A ``Backend`` as far as backups need one. ``between`` is called before each request to a shard."""

    def __init__(self, count=1, now=START, *, drivers=None, **options):
        self.drivers = drivers or [Driver(**options) for _ in range(count)]
        for driver in self.drivers:
            driver.now = now
        count = len(self.drivers)
        self.layout = Layout(count, lambda tenant: shard_of(tenant, count), lambda: self.drivers[0].now, Path())
        self.between = lambda: None

    def of(self, tenant="acme"):
        return self.drivers[self.layout.shard_of(tenant)]

    def send(self, *events):
        return [self.of(event["tenant"]).send(event)[0] for event in events]

    def wait(self, milliseconds):
        for driver in self.drivers:
            driver.wait(milliseconds)

    def records(self):
        return {name: driver.record(name) for driver in self.drivers for name in driver.engine.tenants(most=10**6)}

    def histories(self):
        return {name: self.of(name).engine.views.history(name) for name in self.records()}

    def totals(self):
        engines = [driver.engine for driver in self.drivers]
        return sum(engine.tenant_count for engine in engines), sum(engine.pending_count for engine in engines)

    def entries(self):
        return [dict(driver.store.scan(b"")) for driver in self.drivers]

    async def query(self, query):
        self.between()
        driver = self.drivers[query.shard]
        answer = driver.engine.transfer(query.body)
        if driver.engine._transfers.overdue:
            driver.step(now=driver.now, publish=False)
        return [answer]

    def backup(self, final=False):
        async def gather():
            return b"".join([part async for part in backups.backup(self, final)])

        return asyncio.run(gather())

    def restore(self, backup, **options):
        limits = self.drivers[0].config.limits
        return asyncio.run(restores.restore(self, io.BytesIO(backup), restores.Options(**options), limits))
