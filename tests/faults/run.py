"""Workers on a real broker under a seeded sequence of faults, checked afterwards by the verifier.

    python -m tests.faults.run --faults 200 --events 10000000
    python -m tests.faults.run --nodes 3 --faults 60 --events 2000000

The seed fixes the events and the faults. Where each fault lands in the stream is up to the machine.
"""

import asyncio
import random
import resource
import shutil
import signal
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress

import click
import psutil
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from tests.faults.brokers import BROKER_FAULTS, BROKER_SETTINGS, TARGET_STALL, BrokerFaults
from tests.faults.rigged import STEPS, TAKEOVER_STEPS, RiggedWorker
from tests.faults.traffic import SETTINGS, Traffic
from tests.faults.verifier import Verifier
from tests.support.broker import local_broker
from tests.support.cluster import LocalCluster, local_cluster
from tests.support.deployment import INPUTS, Deployment, until

WORKER_FAULTS = [
    *[("kill_at", step) for step in STEPS],
    *[("freeze_at", step) for step in ("computed", "enlisted", "written", "committed")],
    *[("freeze_starting", step) for step in TAKEOVER_STEPS],
    *[(name,) for name in ("kill", "kill", "kill_starting", "freeze", "leave_or_join", "leave_or_join")],
    *[(name,) for name in ("delete_folder", "stale_folder", "corrupt_folder", "full_disk", "compact", "poison")],
]
FAULTS = {1: [*WORKER_FAULTS, ("restart_broker",)], 3: [*WORKER_FAULTS, *BROKER_FAULTS]}  # by the number of nodes


class Run(BrokerFaults):
    """`kafka` is a `LocalBroker` or a `LocalCluster`. `report` is given a line for each fault."""

    def __init__(self, site, kafka, seed, report=print):
        self.site, self.kafka, self.random, self.report = site, kafka, random.Random(seed), report
        # Stalls are measured with the default session. A shorter one makes the workers' own faults quicker.
        site.configure(SETTINGS, session_timeout=10 if isinstance(kafka, LocalCluster) else 2)
        # The cleaner is kept busy, and soon forgets deletions, which a stale folder then cannot learn of.
        site.create(
            "changelog",
            cleanup_policy="compact",
            segment_ms=3000,
            min_cleanable_dirty_ratio=0.2,
            delete_retention_ms=120_000,
        )
        self.running = [site.worker(RiggedWorker).start().ready()]
        self.running.append(site.worker(RiggedWorker).start())
        self.resting = [site.worker(RiggedWorker)]
        self.traffic = Traffic(site, seed)
        self.goal, self.writing = 0, threading.Lock()
        self.injected, self.stalls = Counter(), defaultdict(list)

    @contextmanager
    def flowing(self):
        """Keep writing: quickly up to `goal`, and then enough that every commit has something to lose."""
        done = threading.Event()

        def write():
            while not done.wait(0.02):
                with self.writing:
                    self.traffic.send(2000 if self.traffic.sent < self.goal else 20)

        writer = threading.Thread(target=write)
        writer.start()
        try:
            yield
        finally:
            done.set()
            writer.join()
        self.traffic.send(self.goal - self.traffic.sent)
        self.traffic.finish()

    def inject(self, faults, events):
        with self.flowing():
            for number, (name, *arguments) in enumerate(faults, 1):
                assert all(worker.alive or worker.is_ready() for worker in self.running)
                victim = self.random.choice(self.running).ready()
                until(lambda: self.traffic.sent >= self.goal - events / len(faults), "the traffic", 600)
                self.goal = events * number // len(faults)
                time.sleep(self.random.random() / 2)
                self.report(f"{number} {name} {' '.join(arguments)} ({victim.folder.name}), {self.traffic.sent} events")
                getattr(self, name)(victim, *arguments)
                self.injected[name] += 1

    def verify(self):
        for worker in self.running:
            worker.ready()
        self.site.drain(timeout=900)
        # Deadlines pass after the last input, and the topics must stand still while they are read.
        with suppress(TimeoutError):  # The verifier then names the tenants that are stuck.
            until(self.nothing_is_due, "the short deadlines", pause=1)
        verifier = Verifier(self.site.client, self.site.prefix)
        return verifier.run(), verifier.counts

    def nothing_is_due(self):
        records = self.site.latest()
        brief = [record for name, record in records.items() if name.startswith(("brief", "silent"))]
        waiting = any(
            record["held"] or record["gathering"] for record in records.values() if record["task"] != "paging"
        )
        return not waiting and not any(record["pending"] or record["early_labels"] for record in brief)

    def members(self):
        """Their ids, if the group is stable. librdkafka's calls can abort or stay stale once the coordinator moves."""

        async def ask():
            admin = AIOKafkaAdminClient(bootstrap_servers=self.site.broker)
            try:
                await admin.start()
                return await admin.describe_consumer_groups([self.site.prefix])
            finally:
                await admin.close()

        with suppress(KafkaError, OSError):
            [reply] = asyncio.run(asyncio.wait_for(ask(), 5))
            [group] = reply.to_object()["groups"]
            return {member["member_id"] for member in group["members"]} if group["state"] == "Stable" else None

    def settled(self):
        """Wait until exactly the running workers are in the group, and return their ids."""
        for worker in self.running:
            worker.ready()
        return until(lambda: len(ids := self.members() or ()) == len(self.running) and ids, "a stable group")

    def kill(self, worker):
        worker.kill()
        worker.start()

    def kill_starting(self, worker):
        self.delete_folder(worker)
        until(lambda: list(worker.folder.rglob("CURRENT")), "the restore to begin", pause=0.02)
        time.sleep(self.random.random() / 3)
        self.kill(worker)

    def spring(self, worker, step, how, then=lambda: None):
        trap = worker.folder.with_suffix(".trap")
        trap.with_suffix(".new").write_text(f"{step} {how.name}")
        trap.with_suffix(".new").rename(trap)
        then()
        until(lambda: not trap.exists(), f"{worker.folder.name} to reach the step {step}")

    def kill_at(self, worker, step):
        self.spring(worker, step, signal.SIGKILL)
        assert worker.process.wait(60) == -signal.SIGKILL
        worker.start()

    def freeze(self, worker):
        self.freeze_at(worker, None)

    def freeze_at(self, worker, step):
        """A zombie: it wakes after its partitions have moved, and goes on with what it was doing."""
        before = self.settled()
        if step:
            self.spring(worker, step, signal.SIGSTOP)
        else:
            worker.process.send_signal(signal.SIGSTOP)
        until(lambda: (now := self.members()) and before - now, "the group to drop the frozen worker")
        time.sleep(2 * self.random.random())
        worker.process.send_signal(signal.SIGCONT)

    def freeze_starting(self, worker, step):
        """A zombie in the middle of a takeover, which goes on with it after another has made its own."""
        self.settled()
        worker.kill()
        self.spring(worker, step, signal.SIGSTOP, then=worker.start)
        self.running.remove(worker)
        self.settled()
        self.running.append(worker)
        time.sleep(self.random.random())
        worker.process.send_signal(signal.SIGCONT)

    def leave_or_join(self, worker):
        if self.resting:
            self.running.append(self.resting.pop().start())
        else:
            assert worker.stop() == 0, worker.log.read_text()[-3000:]
            self.running.remove(worker)
            self.resting.append(worker)

    def delete_folder(self, worker):
        worker.kill()
        shutil.rmtree(worker.folder)
        worker.start()

    def stale_folder(self, worker):
        """Swap the folder with the one that was set aside last time, by whichever worker."""
        shelf = self.site.folder / "stale"
        if not shelf.exists():
            worker.stop()
            shutil.copytree(worker.folder, shelf)
            worker.start().ready()
            time.sleep(1)
        worker.stop()
        spare = worker.folder.rename(self.site.folder / "spare")
        shelf.rename(worker.folder)
        spare.rename(shelf)
        worker.start()

    def corrupt_folder(self, worker):
        worker.stop()
        patterns = "*.sst", "*.blob", "MANIFEST-*", "CURRENT", "*.log"
        files = sorted(file for pattern in patterns for file in worker.folder.rglob(pattern) if file.stat().st_size)
        for file in self.random.sample(files, min(len(files), 4)):
            size, harm = file.stat().st_size, self.random.choice(["overwrite", "overwrite", "cut", "remove"])
            with file.open("r+b") as content:
                content.seek(self.random.randrange(size))
                content.write(self.random.randbytes(16)) if harm == "overwrite" else content.truncate()
            if harm == "remove":
                file.unlink()
        worker.start()

    def full_disk(self, worker):
        """No file of the worker's may pass a small size. It gives up, or is stopped and saves half of what it has."""
        psutil.Process(worker.process.pid).rlimit(resource.RLIMIT_FSIZE, (self.random.randrange(100_000),) * 2)
        with suppress(TimeoutError):
            until(lambda: not worker.alive, "the worker to give up", timeout=2)
        if worker.alive:
            worker.stop()
        worker.start()

    def compact(self, worker):
        until(lambda: next(self.site.records("changelog")).offset() > 0, "the cleaner", pause=1)
        self.delete_folder(worker)

    def poison(self, worker):
        with self.writing:
            self.traffic.poison()
        self.kill(worker)

    def restart_broker(self, _):
        for worker in self.running:  # One that is still starting would give up, as it should.
            worker.ready()
        # librdkafka can hang for good when a cluster's only broker restarts, so the run's own clients are replaced.
        with self.writing:
            self.traffic.send(20_000)  # The workers are in the middle of these when the broker goes.
            self.site.flush()
            self.kafka.restart(kill=self.random.random() < 0.5)
            self.site.reconnect()
            self.site.ends(*INPUTS)


def draw_faults(kinds, count, seed):
    """Every kind in turn, in shuffled rounds."""
    order = random.Random(seed)
    return [fault for _ in range(0, count, len(kinds)) for fault in order.sample(kinds, len(kinds))][:count]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", type=click.Choice([1, 3]), default=1, help="Brokers, and replicas of each topic.")
@click.option("--faults", default=200)
@click.option("--events", default=10_000_000)
@click.option("--seed", default=1)
@click.option("--only", multiple=True, metavar="FAULT", help="Draw only from these, such as freeze_broker.")
def main(nodes, faults, events, seed, only):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not (kinds := [fault for fault in FAULTS[nodes] if fault[0] in only or not only]):
        raise click.UsageError(f"--only takes {', '.join(sorted({fault[0] for fault in FAULTS[nodes]}))}")
    began, folder = time.monotonic(), tempfile.mkdtemp(prefix="hedgerow-faults-")
    click.echo(f"The workers' logs are in {folder}, which is kept if the run fails.")
    brokers = local_broker(heap="1g") if nodes == 1 else local_cluster(settings=BROKER_SETTINGS)
    with brokers as kafka, Deployment(kafka.address, folder) as site:
        run = Run(site, kafka, seed, lambda line: click.echo(f"{time.monotonic() - began:6.0f} s {line}"))
        run.inject(draw_faults(kinds, faults, seed), events)
        wrong, counts = run.verify()
        click.echo(f"faults: {dict(run.injected)}\nrecords: {dict(counts)}\nseconds: {time.monotonic() - began:.0f}")
        for name, stalls in run.stalls.items():
            click.echo(f"longest stall for a {name} broker: {max(stalls)} s, of {stalls}")
        wrong += [
            f"a {name} broker stalled a shard for {max(it)} s"
            for name, it in run.stalls.items()
            if max(it) > TARGET_STALL
        ]
        click.echo("\n".join([f"discrepancies: {len(wrong)}", *wrong[:30]]))  # Now, in case the clean-up fails.
    if wrong:
        raise SystemExit(1)
    shutil.rmtree(folder)
    click.echo(f"Nothing was lost, repeated or miscounted in {run.traffic.sent} events.")


if __name__ == "__main__":
    main()
