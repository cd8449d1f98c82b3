"""A real Redis server on loopback, used as a cache."""

import socket
import subprocess
from contextlib import contextmanager, suppress

import redis

from tests.support.deployment import until
from tests.support.programs import need

VALUE = b"x" * 4000  # So large that the server's own buffers take the room of few keys.


@contextmanager
def redis_server(folder, policy="allkeys-lru", keys=1000, clustered=False):
    """A client of a new server that holds about so many keys."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_server(("127.0.0.1", 0)) as second:
        port, bus = probe.getsockname()[1], second.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--maxmemory-policy", policy]
    options += ["--cluster-enabled", "yes", "--cluster-port", str(bus)] * clustered
    process = subprocess.Popen([need("redis-server"), *options], cwd=folder, stdout=subprocess.DEVNULL)
    try:
        with redis.Redis("127.0.0.1", port) as client:

            def answers():
                with suppress(redis.ConnectionError):
                    return client.ping()

            until(answers, "Redis to start")
            client.config_set("maxmemory", client.info()["used_memory"] + 200_000 + 4200 * keys)
            yield client
    finally:
        process.terminate()
        process.wait()


def read_through(client, key):
    """Use a key as a cache's owner does. Returns whether it was a miss."""
    if missed := client.get(key) is None:
        try:
            client.set(key, VALUE)
        except redis.OutOfMemoryError:  # Redis 8 now and then refuses a write although it has keys to evict.
            client.set(key, VALUE)
    return missed
