"""Redis's real miss ratios beside those of its shadows, and of a server that follows the feed.

    python -m benchmarks.paging_redis

It starts its own `redis-server` and its own service, on loopback. One client reads each key, and writes it on a miss.
"""

import tempfile
import time
from pathlib import Path

import click
import numpy as np

from hedgerow import RedisFollower
from hedgerow.cli.output import print_table
from hedgerow.client import Client
from hedgerow.client.redis import POLICIES
from hedgerow.paging.plan import plan_for
from hedgerow.paging.shadows import Shadows
from tests.support import workloads
from tests.support.redis_server import read_through, redis_server
from tests.support.server import Server


def fixed(folder, trace, policy, keys):
    """The miss ratios of the server, of its shadow, and of a shadow that is told no times."""
    with redis_server(folder, policy, keys) as redis:
        times, missed = np.array([(1000 * time.time(), read_through(redis, key)) for key in trace.tolist()], int).T
        plan = plan_for(redis.dbsize(), policies=[policy])
    timed, untimed = Shadows(plan), Shadows(plan)
    timed.run(trace, times=times)
    untimed.run(trace)
    return missed.mean(), *(shadows.total().missed / len(trace) for shadows in (timed, untimed))


def followed(folder, trace, keys, client, tenant):
    with redis_server(folder, keys=keys) as redis, RedisFollower(redis, client, tenant):
        return np.mean([read_through(redis, key) for key in trace.tolist()])


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--keys", default=1000, help="About how many the server holds.")
def main(keys):
    traces = {
        "Zipf": workloads.skewed(100 * keys, 10 * keys),
        "Loops, scans and drift": workloads.phases(keys, 25 * keys),
        "Zipf, then drift": workloads.redis_phases(keys),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server, Client(server.url) as client:
        client.configure("warm-up", task="paging", policies=POLICIES)
        for name, trace in traces.items():
            cells = [" / ".join(f"{100 * it:.1f}" for it in fixed(folder, trace, policy, keys)) for policy in POLICIES]
            rows.append([name, *cells, f"{100 * followed(folder, trace, keys, client, name):.1f}"])
    print_table(["", *POLICIES, "Following"], rows, "Miss ratio in %: the server / its shadow / without times")


if __name__ == "__main__":
    main()
