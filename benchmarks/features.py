"""Panels, quantiles, routing, default labels and sized paging, beside plain advice, through every interface.

    python -m benchmarks.features [--job panel] [--through http] [--size 5000]

Each job runs at a size and at ten times that, after a warm-up. It gets CPU microseconds for a round, which is a
question with its label, or a page access; and peak megabytes above the warm-up's. Growth is the large job's total
over the small one's, so 10 is in proportion. HTTP takes lists of events. The CLI reads a table, and its start is not
counted. Every run must learn every round, and all interfaces must agree on the experts' losses. It needs Linux.
"""

import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count, islice
from multiprocessing import get_context
from pathlib import Path

import click
import msgspec
import numpy as np
from click.testing import CliRunner

import hedgerow.cli
from benchmarks.features_jobs import JOBS
from benchmarks.kafka_load import Processes, contender, load
from hedgerow import FollowerCache, Predictor
from hedgerow.cli.output import print_table
from tests.support.broker import any_broker
from tests.support.deployment import until
from tests.support.server import Server

TINY, LISTED = 2000, 500  # the size of a warm-up, and the events in a list
_tenants = (f"tenant-{number}" for number in count())


def reset_peak(pid="self"):
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def peak_mb(pid="self"):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def in_lists(events, most=LISTED):
    return iter(lambda: list(islice(events, most)), [])


def served(process, request, send, job, size):
    """One run in a service: its CPU seconds, its peak memory and the regret record."""
    tenant = next(_tenants)
    path, cpu_seconds = f"/v1/tenants/{tenant}", Processes([process]).cpu_seconds
    request("PUT", path, job.settings(size))
    reset_peak(process.pid)
    began = send((stream, {"tenant": tenant} | event) for stream, event in job.events(size))
    if "default_label" in job.given:
        request("PUT", path, {"label_timeout": "1ms"})
    record = until(lambda: (it := request("GET", path)[1])["pending"] == 0 and it, "the last label", pause=0.2)
    return cpu_seconds() - began, peak_mb(process.pid), record


@contextmanager
def kafka(job):
    def send(events):
        with worker.suspended():
            load(site, ((stream, event["tenant"], msgspec.json.encode(event)) for stream, event in events))
            began = worker.cpu_seconds()
        site.drain()
        return began

    with any_broker() as broker, contender("hedgerow", broker, "auto") as (site, worker):
        yield partial(served, site.workers[0].process, site.workers[0].request, send, job)


@contextmanager
def http(job):
    def send(events):
        lists = in_lists((event for _, event in events), LISTED if job.make else 10)
        bodies, began = list(map(msgspec.json.encode, lists)), Processes([server.process]).cpu_seconds()
        for body in bodies:
            answer = server.call("POST", "/v1/events", body)
            assert answer.status == 200 and not int(answer.headers.get("Hedgerow-Rejected", 0)), answer.body
        return began

    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        yield partial(served, server.process, server.call, send, job)


def run_command(arguments):
    reset_peak()
    began, done = time.process_time(), CliRunner().invoke(hedgerow.cli.main, [*map(str, arguments), "--json"])
    assert not done.exit_code, done.output
    record = json.loads(done.stdout)
    return time.process_time() - began, peak_mb(), {"rounds": record.get("requests")} | record


@contextmanager
def cli(job):
    def run(size):
        job.write_table(size, table := Path(folder, "table.csv"))
        if job.make:
            settings = [f"--set={name}={json.dumps(value)}" for name, value in job.given.items()]
            arguments = ["replay", table, *settings, "--settle", "--strict", "--predictions", Path(folder, "out.jsonl")]
            arguments += ["--features"] * ("task" in job.given)
        else:
            arguments = ["paging", table, "--bytes", job.settings(size)["cache_bytes"]]
        return pool.submit(run_command, arguments).result()

    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield run


def in_process(job, size):
    reset_peak()
    seconds, settings = 0.0, job.settings(size)
    subject = Predictor(**settings) if job.make else FollowerCache(settings["cache_bytes"], getsizeof=int)
    for events in in_lists(job.events(size), LISTED if job.make else 10):
        began = time.process_time()
        for stream, event in events:
            if stream == "accesses":
                for page, page_size in zip(event["pages"], event["sizes"], strict=True):
                    if subject.get(page) is None:
                        subject[page] = page_size
            else:
                (subject.answer if stream == "questions" else subject.learn)(**event)
        seconds += time.process_time() - began
    began = time.process_time()
    for number in range(size if "default_label" in settings else 0):
        subject.forget(f"q{number}")
    record = subject.record() if job.make else {"rounds": subject.hits + subject.misses}
    return seconds + time.process_time() - began, peak_mb(), record


@contextmanager
def python(job):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield lambda size: pool.submit(in_process, job, size).result()


INTERFACES = {"kafka": kafka, "http": http, "cli": cli, "python": python}


def measure(job, interface, sizes):
    """For each size: CPU seconds, megabytes above the warm-up's, and the record."""
    with INTERFACES[interface](job) as run:
        _, idle, _ = run(TINY)
        return [(seconds, peak - idle, record) for seconds, peak, record in map(run, sizes)], idle


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--job", "jobs", multiple=True, default=list(JOBS), type=click.Choice(list(JOBS)))
@click.option("--through", "interfaces", multiple=True, default=list(INTERFACES), type=click.Choice(list(INTERFACES)))
@click.option("--size", default=10_000, help="The small job's rounds, times a share for each job.")
def main(jobs, interfaces, size):
    lines = []
    for name in jobs:
        job, losses = JOBS[name], {}
        sizes = [round(size * job.share) * times for times in (1, 10)]
        rounds = [sum(1 for _ in job.rounds(it)) if job.make else it for it in sizes]
        for interface in interfaces:
            runs, idle = measure(job, interface, sizes)
            seconds, megabytes, records = zip(*runs, strict=True)
            assert [record["rounds"] for record in records] == rounds, f"{name} lost rounds through {interface}"
            if "task" not in job.settings(size):  # A router's are estimates, which depend on its own choices.
                found = [loss for record in records for _, loss in sorted(record["expert_losses"].items())]
                np.testing.assert_allclose(found, losses.setdefault(name, found), rtol=1e-9, err_msg=interface)
            each = [round(1e6 * it / done, 1) for it, done in zip(seconds, rounds, strict=True)]
            timing = [*each, round(seconds[1] / seconds[0], 1)]
            memory = [*map(round, megabytes), round(megabytes[1] / megabytes[0], 1) if megabytes[0] > 2 else ""]
            lines.append([name, interface, rounds[1], *timing, round(idle), *memory])
    print_table(
        ["job", "through", "rounds", "µs small", "µs large", "growth", "MB warm", "+ small", "+ large", "growth"], lines
    )


if __name__ == "__main__":
    main()
